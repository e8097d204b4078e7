//! The partitions of the network that both storms choose from.

pub struct Partition {
    /// What it is counted as.
    pub name: &'static str,
    /// Senders, and the receivers that they cannot reach. There may be none.
    pub cuts: Vec<(usize, usize)>,
}

impl Partition {
    /// Parts `node` from some or all of the other `nodes`. `draw` gives a number below its argument.
    pub fn choose(node: usize, nodes: impl IntoIterator<Item = usize>, draw: impl Fn(u64) -> u64) -> Self {
        let is_alone = draw(2) == 0;
        let others = Vec::from_iter(nodes.into_iter().filter(|&other| other != node && (is_alone || draw(2) == 0)));
        let (out, back) = (others.iter().map(|&other| (node, other)), others.iter().map(|&other| (other, node)));
        match draw(4) {
            0 => Self { name: "one-way partition", cuts: out.collect() },
            1 => Self { name: "one-way partition", cuts: back.collect() },
            _ => Self { name: "partition", cuts: out.chain(back).collect() },
        }
    }
}
