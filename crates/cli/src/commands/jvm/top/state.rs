//! What the live view shows, and how keys change it.

use std::cmp::Reverse;

use cupper_profile::{Function, FunctionKind, Profile};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

const PAGE: isize = 10;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Methods,
    Threads,
}

pub struct Row {
    pub function: Function,
    pub own: u64,
    pub total: u64,
}

#[derive(Default)]
pub struct State {
    pub title: String,
    pub profile: Profile,
    pub tab: Tab,
    pub by_total: bool,
    pub filter: String,
    pub is_typing: bool,
    pub is_paused: bool,
    pub is_done: bool,
    pub rows: Vec<Row>,
    /// What the user has moved to, which stays selected while the order changes.
    chosen: Option<Function>,
}

impl State {
    pub fn new(title: String) -> Self {
        Self { title, ..Self::default() }
    }

    pub fn show(&mut self, profile: Profile) {
        self.profile = profile;
        self.arrange();
    }

    pub fn selected(&self) -> usize {
        self.rows.iter().position(|row| Some(&row.function) == self.chosen.as_ref()).unwrap_or(0)
    }

    /// The selected method's callers, or the selected thread's hot methods.
    pub fn details(&self) -> Vec<(&Function, u64)> {
        match (self.rows.get(self.selected()), self.tab) {
            (None, _) => Vec::new(),
            (Some(row), Tab::Methods) => self.profile.callers(self.profile.main(), &row.function),
            (Some(row), Tab::Threads) => {
                self.profile.leaves_under(self.profile.main(), &row.function)
            }
        }
    }

    pub fn press(&mut self, key: KeyEvent) {
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                self.is_done = true
            }
            KeyCode::Char(typed) if self.is_typing => self.filter.push(typed),
            KeyCode::Backspace if self.is_typing => _ = self.filter.pop(),
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Esc => (self.is_typing, self.filter) = (false, String::new()),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('q') => self.is_done = true,
            KeyCode::Char('p' | ' ') => self.is_paused ^= true,
            KeyCode::Char('s') => self.by_total ^= true,
            KeyCode::Tab | KeyCode::Char('t') => {
                self.tab = if self.tab == Tab::Methods { Tab::Threads } else { Tab::Methods }
            }
            KeyCode::Up | KeyCode::Char('k') => self.step(-1),
            KeyCode::Down | KeyCode::Char('j') => self.step(1),
            KeyCode::PageUp => self.step(-PAGE),
            KeyCode::PageDown => self.step(PAGE),
            KeyCode::Home => self.chosen = None,
            _ => {}
        }
        self.arrange();
    }

    fn step(&mut self, rows: isize) {
        let row = self.rows.get(self.selected().saturating_add_signed(rows)).or(self.rows.last());
        self.chosen = row.map(|row| row.function.clone());
    }

    fn arrange(&mut self) {
        let (filter, wants_threads) = (self.filter.to_lowercase(), self.tab == Tab::Threads);
        let mut hot = self.profile.hot_functions(self.profile.main());
        hot.retain(|row| {
            (row.function.kind == FunctionKind::Thread) == wants_threads
                && row.function.name.to_lowercase().contains(&filter)
        });
        if self.by_total || wants_threads {
            hot.sort_by_key(|row| Reverse(row.total));
        }
        self.rows = hot
            .into_iter()
            .map(|row| Row { function: row.function.clone(), own: row.own, total: row.total })
            .collect();
    }
}
