//! Gives any text to both parsers of options. What the command line makes of options that are accepted,
//! the agent must read as the same.

#![no_main]

use cupper_control::Options;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (cupper_hprof::Options::are_in(text), text.parse::<cupper_hprof::Options>());
    if let Ok(options) = format!("start,{text}").parse::<Options>() {
        let words = options.to_string();
        let again = words.parse::<Options>().unwrap_or_else(|cause| panic!("{words}: {cause}"));
        assert_eq!(again.to_string(), words);
        assert!(again.triggers().eq(options.triggers()), "{words}");
        options.thread_filter.admits(text);
    }
});
