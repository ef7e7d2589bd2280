//! Draws the live view.

use cupper_export::printable;
use cupper_profile::{Function, FunctionKind};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, List, ListState, Paragraph, Wrap};

use super::state::{State, Tab};

const KEYS: &str = "↑↓ select   Tab methods/threads   s sort   / filter   p pause   q quit";

pub fn draw(frame: &mut Frame, state: &State) {
    let heights =
        [Constraint::Length(3), Constraint::Fill(2), Constraint::Fill(1), Constraint::Length(1)];
    let [heading, rows, details, footing] = Layout::vertical(heights).areas(frame.area());
    let title = Line::from_iter([
        printable(&state.title).bold(),
        if state.is_paused { "  PAUSED".yellow() } else { ", last few seconds".dim() },
    ]);
    let trust = Line::from(printable(&state.profile.main().trust.to_string())).dim();
    frame.render_widget(Paragraph::new(vec![title, trust]).wrap(Wrap { trim: true }), heading);
    draw_rows(frame, state, rows);
    draw_details(frame, state, details);
    let keys = match (state.is_typing, printable(&state.filter)) {
        (true, filter) => format!("Filter: {filter}_"),
        (false, filter) if filter.is_empty() => KEYS.into(),
        (false, filter) => format!("Filter: {filter} (Esc clears)   {KEYS}"),
    };
    frame.render_widget(keys.reversed(), footing);
}

fn draw_rows(frame: &mut Frame, state: &State, area: Rect) {
    let (total, unit) = (state.profile.main().total().amount, state.profile.main().unit());
    let heading = match state.tab {
        Tab::Methods => "  Self  Total  Method ".into(),
        Tab::Threads => format!("  Share {:>9}  Thread ", unit.heading()),
    };
    let lines = state.rows.iter().take(state.selected() + usize::from(area.height)).map(|row| {
        let figures = match state.tab {
            Tab::Methods => format!("{} {}  ", percent(row.own, total), percent(row.total, total)),
            Tab::Threads => {
                format!(" {} {:>9}  ", percent(row.total, total), unit.format(row.total))
            }
        };
        Line::from_iter([figures.into(), name(&row.function)])
    });
    let list = List::new(lines)
        .block(Block::new().borders(Borders::TOP).title(heading.bold()))
        .highlight_style(Style::new().reversed());
    frame.render_stateful_widget(
        list,
        area,
        &mut ListState::default().with_selected(Some(state.selected())),
    );
}

fn draw_details(frame: &mut Frame, state: &State, area: Rect) {
    let Some(row) = state.rows.get(state.selected()) else { return };
    let subject = if state.tab == Tab::Methods { "Callers of" } else { "Hot methods of" };
    let heading = format!(" {subject} {} ", printable(&row.function.name));
    let details = state.details().into_iter().take(area.height.into());
    let lines = details.map(|(function, time)| {
        Line::from_iter([format!("{}  ", percent(time, row.total)).into(), name(function)])
    });
    frame.render_widget(
        List::new(lines).block(Block::new().borders(Borders::TOP).title(heading.bold())),
        area,
    );
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:5.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn name(function: &Function) -> Span<'static> {
    printable(&function.name).fg(match function.kind {
        FunctionKind::Java | FunctionKind::Thread => Color::Reset,
        FunctionKind::Vm => Color::Yellow,
        FunctionKind::Native | FunctionKind::Kernel => Color::Red,
        FunctionKind::Marker | FunctionKind::Class => Color::Blue,
    })
}
