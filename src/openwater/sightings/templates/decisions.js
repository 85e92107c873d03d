// The reviewer's decisions: kept in the browser under the grouping's id, and saved to or loaded from a file.

// Where two reviewers disagree the earlier of these holds, so that no confirmation is lost.
const DECISIONS = ["confirmed", "other", "rejected"];

class Decisions {
  constructor(data, onChange) {
    this.data = data;
    this.onChange = onChange;
    this.key = `openwater review ${data.grouping}`;
    this.byNumber = {};
    this.history = [];
    this.isStored = true;
    this.isSaved = true;
    this.restore();
    addEventListener("storage", (event) => {
      if (event.key !== this.key) return;
      this.restore(); // another tab has this page open
      onChange();
    });
    addEventListener("beforeunload", (event) => {
      if (!this.isStored && !this.isSaved) event.preventDefault();
    });
  }

  of(sighting) {
    return this.byNumber[sighting.number] ?? "undecided";
  }

  // `changes` maps numbers to decisions, where undefined clears one.
  set(changes) {
    this.history.push(Object.fromEntries(Object.keys(changes).map((number) => [number, this.byNumber[number]])));
    this.store(changes);
  }

  // Returns the numbers that it changed.
  undo() {
    const changes = this.history.pop() ?? {};
    this.store(changes);
    return Object.keys(changes).map(Number);
  }

  restore() {
    try {
      this.byNumber = JSON.parse(localStorage.getItem(this.key)) ?? {};
    } catch {
      this.isStored = false;
    }
  }

  store(changes) {
    Object.assign(this.byNumber, changes);
    this.isSaved = false;
    try {
      localStorage.setItem(this.key, JSON.stringify(this.byNumber));
    } catch {
      this.isStored = false;
    }
    this.onChange();
  }

  toFile() {
    const { format, flight, grouping } = this.data;
    this.isSaved = true;
    return JSON.stringify({ format, flight, grouping, decisions: this.byNumber }, null, 2) + "\n";
  }

  // Adds a file's decisions to these. Returns how many it has, and the numbers on which the two disagree.
  addFile(text) {
    const entries = this.checkedEntries(text);
    const changes = {};
    const disputed = [];
    for (const [number, theirs] of entries) {
      const ours = this.byNumber[number] ?? theirs;
      if (ours !== theirs) disputed.push(number);
      changes[number] = DECISIONS.find((decision) => decision === ours || decision === theirs);
    }
    this.set(changes);
    return { count: entries.length, disputed };
  }

  checkedEntries(text) {
    const notDecisions = new Error("That is not a file from Save decisions.");
    let saved, entries;
    try {
      saved = JSON.parse(text);
      entries = Object.entries(saved.decisions);
    } catch {
      throw notDecisions;
    }
    if (saved.format > this.data.format) throw new Error("A later version of openwater saved that file.");
    if (saved.grouping !== this.data.grouping) {
      throw new Error(`Those decisions are about another flight or another grouping, named “${saved.flight}”.`);
    }
    const numbers = new Set(this.data.sightings.map((sighting) => String(sighting.number)));
    if (!entries.every(([number, decision]) => numbers.has(number) && DECISIONS.includes(decision))) throw notDecisions;
    return entries;
  }
}
