// Figures and names as people read them.

/** Puts n2 before n10. */
export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), 4);
  return `${(count / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} micros */
export function duration(micros) {
  if (micros < 1000) return `${micros} µs`;
  return micros < 1e6 ? `${(micros / 1000).toFixed(1)} ms` : `${(micros / 1e6).toFixed(2)} s`;
}

/** @param {number} share */
export function percent(share) {
  return `${(share * 100).toFixed(1)}%`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} timestamp As CQL writes it in JSON. */
export function timeOfDay(timestamp) {
  return new Date(timestamp.replace(" ", "T")).toLocaleTimeString([], { hourCycle: "h23" });
}
