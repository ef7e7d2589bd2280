//! The code cache as one offline page: a square for each 4 KB, a band for each 2 MB, and the heat on them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Write};

use bytesize::ByteSize;
use html_escape::encode_text;

use crate::observations::Heap;
use crate::pages::{LARGE_PAGE, SMALL_PAGE, touched};
use crate::report::{Code, Report};
use crate::text::{short, tier_name};

const STYLE: &str = include_str!("map.css");
const COLUMNS: u64 = 128;
const PAGES_A_BAND: u64 = LARGE_PAGE / SMALL_PAGE;
/// In squares, with a gap below.
const BAND_HEIGHT: u64 = PAGES_A_BAND / COLUMNS + 1;
const MOST_NAMES_A_PAGE: usize = 8;
/// No code cache is larger, whatever a file says.
const LARGEST_HEAP: u64 = 2 << 30;
const LARGEST_BODY: u32 = 16 << 20;

/// The code on one page.
#[derive(Default)]
struct Page<'a> {
    /// Each method's samples count as spread evenly over its pages.
    heat: f64,
    has_hot_code: bool,
    code: Vec<&'a Code>,
}

impl Report {
    /// The page.
    pub fn map(&self, title: &str) -> String {
        let mut page = String::new();
        let _ = self.write_map(&encode_text(title), &mut page);
        page
    }

    fn write_map(&self, title: &str, html: &mut String) -> fmt::Result {
        writeln!(
            html,
            "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>"
        )?;
        writeln!(html, "<title>{title}</title><style>\n{STYLE}</style><h1>{title}</h1>")?;
        self.summary().iter().try_for_each(|line| writeln!(html, "<p>{line}"))?;
        writeln!(
            html,
            "<p class=key><i class=used></i> in use <i class=warm></i> sampled <i class=hot></i> hot set. Stronger is hotter. A square is 4 KB and a band 2 MB; point at a square for its methods."
        )?;
        let pages = self.pages();
        // A large heap of cold code would push the others off the screen.
        let mut heaps: Vec<_> = self.heaps.iter().collect();
        heaps.sort_by_key(|heap| {
            Reverse(self.hot.iter().filter(|code| code.heap == heap.name).count())
        });
        heaps.into_iter().try_for_each(|heap| self.write_heap(heap, &pages, html))?;
        writeln!(
            html,
            "<h2>The hot set</h2><table><tr><th>Samples<th>Share<th>Size<th>Tier<th>Heap<th>Method"
        )?;
        for Code { method, samples, heap, body, .. } in &self.hot {
            let (share, size, tier) =
                (self.percent(*samples), ByteSize(body.size.into()), tier_name(body.tier));
            writeln!(
                html,
                "<tr><td>{samples}<td>{share:.1}%<td>{size}<td>{tier}<td>{}<td>{}",
                encode_text(heap),
                encode_text(&short(method))
            )?;
        }
        writeln!(html, "</table><h2>Flags</h2>")?;
        let mut steps = self.advice.steps().into_iter();
        steps.try_for_each(|(sentence, flags)| writeln!(html, "<p>{sentence}<pre>{flags}</pre>"))
    }

    fn pages(&self) -> BTreeMap<u64, Page<'_>> {
        let mut pages = BTreeMap::<_, Page>::new();
        for (index, code) in self.hot.iter().chain(&self.warm).enumerate() {
            let numbers =
                touched(code.body.code_start, code.body.code_size.min(LARGEST_BODY), SMALL_PAGE);
            for number in numbers.clone() {
                let page = pages.entry(number).or_default();
                page.heat += code.samples as f64 / (numbers.end - numbers.start) as f64;
                page.has_hot_code |= index < self.hot.len();
                page.code.push(code);
            }
        }
        pages
    }

    fn write_heap(
        &self,
        heap: &Heap,
        pages: &BTreeMap<u64, Page>,
        html: &mut String,
    ) -> fmt::Result {
        let used = touched(heap.address, heap.extent.clamp(1, LARGEST_HEAP) as u32, SMALL_PAGE);
        let origin = used.start - used.start % PAGES_A_BAND;
        let place = |number: u64| {
            (
                (number - origin) % COLUMNS,
                (number - origin) / PAGES_A_BAND * BAND_HEIGHT + number % PAGES_A_BAND / COLUMNS,
            )
        };
        let height = (used.end - origin).div_ceil(PAGES_A_BAND) * BAND_HEIGHT;
        writeln!(
            html,
            "<h2>{} <small>{} of {}, at {:#x}</small></h2>",
            encode_text(&heap.name),
            ByteSize(heap.used),
            ByteSize(heap.reserved),
            heap.address
        )?;
        writeln!(html, "<svg viewBox='0 0 {COLUMNS} {height}'>")?;
        for row in
            (origin..used.end).step_by(COLUMNS as usize).filter(|row| row + COLUMNS > used.start)
        {
            let (start, end) = (row.max(used.start), (row + COLUMNS).min(used.end));
            writeln!(
                html,
                "<rect class=used x={} y={} width={} height=1 />",
                place(start).0,
                place(start).1,
                end - start
            )?;
        }
        let hottest = pages.values().map(|page| page.heat).fold(1.0, f64::max);
        for (&number, page) in pages.range(used) {
            let ((x, y), class) = (place(number), if page.has_hot_code { "hot" } else { "warm" });
            let strength = 0.35 + 0.65 * page.heat.ln_1p() / hottest.ln_1p();
            write!(
                html,
                "<rect class={class} x={x} y={y} width=1 height=1 opacity={strength:.2}><title>{:#x}",
                number * SMALL_PAGE
            )?;
            for code in page.code.iter().take(MOST_NAMES_A_PAGE) {
                write!(
                    html,
                    "\n{:.1}%  {}",
                    self.percent(code.samples),
                    encode_text(&short(&code.method))
                )?;
            }
            writeln!(html, "</title></rect>")?;
        }
        writeln!(html, "</svg>")
    }
}

#[cfg(test)]
mod tests {
    use crate::report::tests::report;

    #[test]
    fn names_stay_text_and_heat_lies_on_its_page() {
        let page = report(&[("</title><script>()V", 1, 4, 0x2000_0000 + 130 * 4096, 5)]).map("<b>");
        assert!(!page.contains("<script>") && !page.contains("<b>"));
        assert!(page.contains("<rect class=hot x=2 y=1 "), "{page}");
    }
}
