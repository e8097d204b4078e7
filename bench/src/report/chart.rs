//! The ratios as a bar chart in SVG, on a logarithmic scale.

use super::targets::{MIN_MEAN_RATIO, MIN_RATIO};
use super::{Line, SECTIONS};

const WIDTH: f64 = 820.0;
const LABEL_WIDTH: f64 = 230.0;
const VALUE_WIDTH: f64 = 60.0;
const TOP: f64 = 56.0;
const LINE_HEIGHT: f64 = 16.0;

pub fn svg(lines: &[Line]) -> String {
    let bars: Vec<(&Line, f64)> =
        lines.iter().filter(|line| line.is_judged()).filter_map(|line| Some((line, line.ratio()?))).collect();
    let lowest = bars.iter().map(|&(_, ratio)| ratio).fold(1.0, f64::min);
    let highest = bars.iter().map(|&(_, ratio)| ratio).fold(MIN_MEAN_RATIO, f64::max);
    let x = |ratio: f64| LABEL_WIDTH + (ratio / lowest).log(highest / lowest) * (WIDTH - LABEL_WIDTH - VALUE_WIDTH);

    let (mut shapes, mut y) = (String::new(), TOP);
    for section in bars.chunk_by(|(one, _), (other, _)| one.section() == other.section()) {
        y += LINE_HEIGHT / 2.0;
        shapes += &text(8.0, y, r#"font-weight="bold""#, SECTIONS[section[0].0.section()]);
        for &(line, ratio) in section {
            y += LINE_HEIGHT;
            let (left, right) = (x(ratio.min(1.0)), x(ratio.max(1.0)));
            let colour = if ratio < MIN_RATIO { "#d9822b" } else { "#2b6cb0" };
            let size = format!(r#"x="{left:.0}" y="{}" width="{:.0}" height="12""#, y - 10.0, right - left);
            shapes += &format!("<rect class=\"bar\" {size} fill=\"{colour}\"/>\n");
            shapes += &text(LABEL_WIDTH - 8.0, y, r#"text-anchor="end""#, &line.name);
            shapes += &text(right + 4.0, y, "", &format!("{ratio:.1}×"));
        }
        y += LINE_HEIGHT;
    }

    let mut svg = format!(r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" "#);
    svg += "font-family=\"sans-serif\" font-size=\"12\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n";
    svg += &text(8.0, 20.0, r#"font-size="15""#, "Gyre's work per CPU-second, times Cassandra's (logarithmic scale)");
    for mark in [1.0, MIN_RATIO, MIN_MEAN_RATIO] {
        svg += &format!("<path d=\"M{:.0} {}V{y}\" stroke=\"#bbb\"/>\n", x(mark), TOP - 8.0);
        svg += &text(x(mark), TOP - 12.0, r#"text-anchor="middle""#, &format!("{mark}×"));
    }
    svg + &shapes + "</svg>\n"
}

fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!("<text x=\"{x:.0}\" y=\"{y}\" {attributes}>{content}</text>\n")
}
