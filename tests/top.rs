//! `cupper top`, in a real terminal.

use crate::rig::{CUPPER, Run, Service, skip, wait_until};

/// A tmux server of the test's own.
struct Terminal<'a>(&'a Service);

impl<'a> Terminal<'a> {
    fn open(service: &'a Service, command: &str) -> Option<Self> {
        if which::which("tmux").is_err() {
            skip("the terminal, for want of tmux");
            return None;
        }
        let terminal = Self(service);
        let script = format!("{CUPPER} {command} {}; echo ended with $?; sleep 60", service.pid);
        terminal
            .tmux(&["-f", "/dev/null", "new-session", "-d", "-x", "140", "-y", "30", &script])
            .succeeded();
        Some(terminal)
    }

    fn tmux(&self, arguments: &[&str]) -> Run {
        Run::of(self.0.folder.command(&["tmux", "-S", "tmux.socket"]).args(arguments))
    }

    fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"]).stdout
    }

    /// Presses `keys`, and returns the screen once it shows `text`.
    #[track_caller]
    fn press(&self, keys: &[&str], text: &str) -> String {
        self.tmux(&[&["send-keys"], keys].concat());
        wait_until(&format!("the screen shows {text:?}"), || self.screen().contains(text));
        self.screen()
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

jvm_test!(top_shows_methods_callers_and_threads_and_can_filter_and_pause, default);
fn top_shows_methods_callers_and_threads_and_can_filter_and_pause() {
    let service = Service::steady();
    let Some(terminal) = Terminal::open(&service, "top") else { return };
    let screen = terminal.press(&[], "Callers of Steady.burn");
    assert!(
        screen.contains("Explained ")
            && screen.split_once("Callers of").unwrap().1.contains("Steady.half"),
        "{screen}"
    );

    let screen = terminal.press(&["/", "M", "o", "s", "t", "Enter"], "Filter: Most (Esc");
    assert!(
        screen.contains("Callers of Steady.most") && !screen.contains("Steady.burn"),
        "{screen}"
    );
    terminal.press(&["Escape"], "Steady.burn");
    terminal.press(&["Tab"], "Hot methods of [first tid=");
    terminal.press(&["Down"], "Hot methods of [second tid=");

    let paused = terminal.press(&["p"], "PAUSED");
    std::thread::sleep(std::time::Duration::from_millis(1500));
    assert_eq!(terminal.screen(), paused);
    assert_ne!(terminal.press(&["p"], "last few seconds"), paused);
    terminal.press(&["q"], "ended with 0");
    assert!(service.proc("timers").is_empty());
    drop(terminal);
    assert!(!service.finish().stderr.contains("cupper: "));
}

jvm_test!(record_shows_progress_until_ctrl_c, default);
fn record_shows_progress_until_ctrl_c() {
    let service = Service::steady();
    let Some(terminal) = Terminal::open(&service, "record") else { return };
    terminal.press(&[], "1 s, ");
    terminal.press(&["C-c"], "Steady.burn");
}

jvm_test!(top_refuses_a_pipe, default);
fn top_refuses_a_pipe() {
    Service::steady().attempt("top").refused("needs a terminal");
}

jvm_test!(top_ends_with_its_terminal, default);
fn top_ends_with_its_terminal() {
    let service = Service::steady();
    let Some(terminal) = Terminal::open(&service, "top") else { return };
    terminal.press(&[], "Callers of Steady.burn");
    drop(terminal);
    wait_until("the recording has stopped", || service.proc("timers").is_empty());
}
