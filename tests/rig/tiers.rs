//! Assigns the tests that need a JDK to tiers, which `scripts/test` selects by name.
//!
//! A plain `#[test]` needs no JDK and belongs to the `unit` tier.

const TIERS: [&str; 4] = ["default", "accuracy", "full", "manual"];

/// Declares the tests of a function, as `NAME::TIER::jdkN` or `NAME::TIER::any_jdk`.
///
/// - `jvm_test!(NAME, default: [8, 25], full: [11, 17])` calls `NAME(&jdk)` for each version.
/// - `jvm_test!(NAME, accuracy)` calls `NAME()`, which gets its JDK from `Jdk::any`.
///
/// All tiers but `default` are `#[ignore]`d. Tests in `accuracy` run serially.
macro_rules! jvm_test {
    ($name:ident, $tier:ident) => {
        mod $name {
            mod $tier {
                jvm_test!(@test $tier any_jdk { super::super::$name() });
            }
        }
    };
    ($name:ident, $($tier:ident: [$($version:tt),+]),+) => {
        mod $name {
            $(mod $tier {
                $(jvm_test!(@version $name $tier $version);)+
            })+
        }
    };

    (@version $name:ident $tier:ident 8) => { jvm_test!(@jdk $name $tier jdk8 8); };
    (@version $name:ident $tier:ident 11) => { jvm_test!(@jdk $name $tier jdk11 11); };
    (@version $name:ident $tier:ident 17) => { jvm_test!(@jdk $name $tier jdk17 17); };
    (@version $name:ident $tier:ident 21) => { jvm_test!(@jdk $name $tier jdk21 21); };
    (@version $name:ident $tier:ident 22) => { jvm_test!(@jdk $name $tier jdk22 22); };
    (@version $name:ident $tier:ident 23) => { jvm_test!(@jdk $name $tier jdk23 23); };
    (@version $name:ident $tier:ident 24) => { jvm_test!(@jdk $name $tier jdk24 24); };
    (@version $name:ident $tier:ident 25) => { jvm_test!(@jdk $name $tier jdk25 25); };
    (@version $name:ident $tier:ident 26) => { jvm_test!(@jdk $name $tier jdk26 26); };
    (@version $name:ident $tier:ident 27) => { jvm_test!(@jdk $name $tier jdk27 27); };
    (@version $name:ident $tier:ident 28) => { jvm_test!(@jdk $name $tier jdk28 28); };

    (@jdk $name:ident $tier:ident $test:ident $version:literal) => {
        jvm_test!(@test $tier $test {
            if let Some(jdk) = $crate::rig::Jdk::version($version) {
                super::super::$name(jdk);
            }
        });
    };

    (@test default $test:ident $body:block) => {
        #[test]
        fn $test() $body
    };
    (@test accuracy $test:ident $body:block) => {
        #[test]
        #[ignore = "scripts/test accuracy"]
        fn $test() {
            $crate::rig::run_alone();
            $body
        }
    };
    (@test full $test:ident $body:block) => {
        #[test]
        #[ignore = "scripts/test full"]
        fn $test() $body
    };
    (@test manual $test:ident $body:block) => {
        #[test]
        #[ignore = "scripts/chaos"]
        fn $test() $body
    };
}

/// Panics if the calling test is a plain `#[test]`, since the `unit` tier runs without a JDK.
pub fn assert_jvm_tier() {
    // libtest names each test's thread after the test.
    let thread = std::thread::current();
    if let Some(test_name) = thread.name().filter(|name| name.contains("::")) {
        assert!(
            test_name.split("::").any(|segment| TIERS.contains(&segment)),
            "{test_name} uses a JDK: declare it with jvm_test! instead of #[test]"
        );
    }
}
