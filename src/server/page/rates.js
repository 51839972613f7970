// Turns the server's cumulative counters into rates, by the server's own clock.

export const HISTORY_POINTS = 60;
// K3 gives about a token a second, so a short window would only flicker between 0 and 2.
const TOKEN_WINDOW_S = 10;
const DRIVE_WINDOW_S = 2.5;
// Over a shorter span, the bursts in the counters would pass for rates.
const MIN_SPAN_S = 0.5;

export class Rates {
  // Oldest first: {tokensPerS, hitShare (NaN if no expert was used), drives: [{bytesPerS, busy}]}.
  history = [];
  #samples = [];

  add(now) {
    const last = this.#samples.at(-1);
    if (last) {
      const gapS = now.uptime_s - last.uptime_s;
      const restarted = gapS < 0 || now.tokens.generated < last.tokens.generated ||
        now.drives.length !== last.drives.length ||
        now.drives.some((drive, index) => drive.bytes < last.drives[index].bytes);
      if (restarted || gapS > TOKEN_WINDOW_S) [this.#samples, this.history] = [[], []];
      else if (gapS < MIN_SPAN_S) return;
    }
    if (this.#samples.length) this.history.push(this.#measure(now));
    if (this.history.length > HISTORY_POINTS) this.history.shift();
    this.#samples = [...this.#samples.slice(-TOKEN_WINDOW_S / MIN_SPAN_S), now];
  }

  #measure(now) {
    const since = (windowS) =>
      this.#samples.find((old) => now.uptime_s - old.uptime_s <= windowS) ?? this.#samples.at(-1);
    const far = since(TOKEN_WINDOW_S);
    const near = since(DRIVE_WINDOW_S);
    const nearS = now.uptime_s - near.uptime_s;
    return {
      tokensPerS: (now.tokens.generated - far.tokens.generated) / (now.uptime_s - far.uptime_s),
      hitShare: (now.experts.hits - far.experts.hits) / (now.experts.uses - far.experts.uses),
      drives: now.drives.map((drive, index) => ({
        bytesPerS: (drive.bytes - near.drives[index].bytes) / nearS,
        busy: Math.min((drive.busy_s - near.drives[index].busy_s) / nearS, 1),
      })),
    };
  }
}
