//! Figures that were gathered for one scrape, in the form in which the Prometheus library writes them.

use std::fmt;

use gyre_coordinator::activity::Distribution;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

pub(super) type Labels = Vec<(&'static str, String)>;

pub(super) struct Families(Registry);

#[derive(Debug)]
struct Family(MetricType, Vec<(Labels, Sample)>);

#[derive(Debug)]
enum Sample {
    Counter(f64),
    Gauge(f64),
    /// With how many of its units make one of the metric's.
    Histogram(Distribution, f64),
}

impl Families {
    pub fn new() -> Self {
        Self(Registry::with_prefix("gyre"))
    }

    /// Its name gets `_total`.
    pub fn counter(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let samples = values.into_iter().map(|(labels, value)| (labels, Sample::Counter(value)));
        self.0.register(name, help, Family(MetricType::Counter, samples.collect()));
    }

    pub fn gauge(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let samples = values.into_iter().map(|(labels, value)| (labels, Sample::Gauge(value)));
        self.0.register(name, help, Family(MetricType::Gauge, samples.collect()));
    }

    pub fn histogram(
        &mut self,
        name: &str,
        help: &str,
        per_unit: f64,
        values: impl IntoIterator<Item = (Labels, Distribution)>,
    ) {
        let samples = values.into_iter().map(|(labels, value)| (labels, Sample::Histogram(value, per_unit)));
        self.0.register(name, help, Family(MetricType::Histogram, samples.collect()));
    }

    pub fn into_text(self) -> String {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.0).expect("a string takes all that is written");
        text
    }
}

impl EncodeMetric for Family {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        self.1.iter().try_for_each(|(labels, sample)| sample.encode(encoder.encode_family(labels)?))
    }

    fn metric_type(&self) -> MetricType {
        self.0
    }
}

impl Sample {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        match self {
            Self::Counter(value) => encoder.encode_counter::<NoLabelSet, _, f64>(value, None),
            Self::Gauge(value) => encoder.encode_gauge(value),
            Self::Histogram(Distribution { sum, buckets }, per_unit) => {
                let bound = |bound: Option<u64>| bound.map_or(f64::INFINITY, |bound| bound as f64 / per_unit);
                let buckets: Vec<_> = buckets.iter().map(|&(most, count)| (bound(most), count)).collect();
                let count = buckets.iter().map(|(_, count)| count).sum();
                encoder.encode_histogram::<NoLabelSet>(*sum as f64 / per_unit, count, &buckets, None)
            }
        }
    }
}
