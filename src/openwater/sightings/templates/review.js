// The list, the sighting in view, the keys and the buttons.

const find = (selector) => document.querySelector(selector);
const data = JSON.parse(find("#data").textContent);
const { sightings } = data;
const decisions = new Decisions(data, showDecisions);
const plot = new Plot(find("#plot"), data, decisions, select);
const tiles = new Map(); // of each sighting, in the list
let current = null;
let filter = "all";
let isZoomed = false;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(text, isAlarm = false) {
  Object.assign(find("#message"), { textContent: text, className: isAlarm ? "alarm" : "" });
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const having = (decision) => sightings.filter((one) => decision === "all" || decisions.of(one) === decision);
const listed = (numbers) =>
  numbers.slice(0, 8).map((number) => `#${number}`).join(", ") + (numbers.length > 8 ? ` and ${numbers.length - 8} more` : "");

function buildList() {
  const owners = new Map();
  // A thumbnail is decoded only when it comes near the screen.
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
        observer.unobserve(target);
        showThumbnail(target, owners.get(target));
      }
    },
    { root: find("#list"), rootMargin: "200px" },
  );
  for (const sighting of sightings) {
    const properties = { title: `${sighting.title}: ${sighting.strength}`, tabIndex: -1, onclick: () => select(sighting) };
    const tile = element("button", properties, element("span", {}, sighting.title));
    tiles.set(sighting, tile);
    owners.set(tile, sighting);
    find("#list").append(tile);
    observer.observe(tile);
  }
}

function showDecisions() {
  for (const [sighting, tile] of tiles) {
    const decision = decisions.of(sighting);
    if (tile.className !== decision) tile.className = decision;
    tile.hidden = filter !== "all" && decision !== filter && sighting !== current;
  }
  for (const button of find("#filters").children) {
    button.firstChild.textContent = having(button.dataset.filter).length.toLocaleString("en");
    button.ariaPressed = button.dataset.filter === filter;
  }
  find("#not-stored").hidden = decisions.isStored;
  if (current) {
    const decision = decisions.of(current);
    for (const button of find("#decide").children) button.ariaPressed = button.className === decision;
    plot.select(current);
  }
}

function select(sighting) {
  if (!sighting) return;
  tiles.get(current)?.removeAttribute("aria-current");
  // Each starts with its whole close-up, since all of that is what a rejection calls empty.
  if (sighting !== current) isZoomed = false;
  current = sighting;
  const { position } = sighting;
  find("#title").textContent = sighting.title;
  find("#strength").textContent = sighting.strength;
  showPictures(sighting, find("#close-up"), find("#frame"), isZoomed);
  find("#position").className = position.kind;
  find("#position h3").textContent = position.heading;
  find("#coordinates").replaceChildren(
    ...position.coordinates.map((text) => element("button", { title: "Click to copy", onclick: () => copy(text) }, text)),
  );
  find("#moment").textContent = position.moment;
  find("#note").textContent = position.note;
  find("#facts").replaceChildren(
    ...sighting.facts.flatMap(([name, fact]) => [element("dt", {}, name), element("dd", {}, fact)]),
  );
  showDecisions();
  tiles.get(sighting).ariaCurrent = true;
  scrollList(tiles.get(sighting));
}

// scrollIntoView would move a narrow window away from the close-up.
function scrollList({ offsetTop, offsetHeight }) {
  const list = find("#list");
  const lowest = offsetTop + 1.5 * offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, lowest), offsetTop - 3);
}

function move(steps) {
  const shown = sightings.filter((sighting) => !tiles.get(sighting).hidden);
  select(shown[shown.indexOf(current) + steps]);
}

// The next with this decision, going on from the top once the list ends.
function following(decision) {
  const candidates = having(decision);
  return candidates.find((sighting) => sighting.number > current.number) ?? candidates[0];
}

function decide(decision) {
  const decided = current;
  decisions.set({ [decided.number]: decision });
  const isDone = !having("undecided").length;
  const next = isDone ? "All are decided, so save the confirmed ones and your decisions." : "U undoes it.";
  say(`${decided.title}: ${decision}. ${next}`);
  select(following(filter === "all" ? "undecided" : filter));
}

function undo() {
  const numbers = decisions.undo();
  say(numbers.length ? `Undone: ${listed(numbers)}.` : "There is nothing to undo.");
  select(sightings.find((sighting) => sighting.number === numbers[0]));
}

async function copy(coordinates) {
  if (!coordinates) return say(`${current.title} has no position, so nothing was copied.`, true);
  const text = current.position.prefix + coordinates;
  try {
    await navigator.clipboard.writeText(text);
    say(`Copied ${text}`);
  } catch {
    say(`The browser did not let the page copy. Select it here: ${text}`, true);
  }
}

function download(ending, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  const name = `${data.flight.replace(/[^\p{L}\p{N}_-]+/gu, "_").slice(0, 60)}-${ending}`;
  element("a", { href, download: name }).click();
  return name;
}

function saveConfirmed(suffix) {
  const confirmed = having("confirmed");
  if (!confirmed.length) return say("No sighting is confirmed, so nothing was saved.", true);
  const { head, entries, separator, tail } = data.files[suffix];
  const chosen = entries.filter((_, index) => decisions.of(sightings[index]) === "confirmed");
  const name = download(`confirmed.${suffix}`, head + chosen.join(separator) + tail);
  const unplaced = confirmed.filter((one) => one.position.kind !== "object").map((one) => one.number);
  const warning = unplaced.length ? ` A map will not show where these are: ${listed(unplaced)}.` : "";
  say(`Saved ${counted(confirmed.length, "confirmed sighting")} as ${name}.${warning}`, unplaced.length > 0);
}

async function loadDecisions(input) {
  const [file] = input.files;
  if (!file) return;
  try {
    const { count, disputed } = decisions.addFile(await file.text());
    const warning = disputed.length ? ` They differ from yours on ${listed(disputed)}, where the more cautious holds.` : "";
    say(`Loaded ${counted(count, "decision")}.${warning}`, disputed.length > 0);
    select(having("undecided")[0]);
  } catch (error) {
    say(`${error.message} Nothing was loaded.`, true);
  }
  input.value = ""; // or the same file could not be chosen again
}

const columns = () => getComputedStyle(find("#list")).gridTemplateColumns.split(" ").length;
const MOVES = {
  previous: () => move(-1),
  next: () => move(1),
  up: () => move(-columns()),
  down: () => move(columns()),
};
const ACTIONS = {
  ...MOVES,
  confirm: () => decide("confirmed"),
  other: () => decide("other"),
  reject: () => decide("rejected"),
  clear: () => decisions.set({ [current.number]: undefined }),
  undo,
  undecided: () => select(following("undecided")),
  copy: () => copy(current.position.coordinates[0]),
  marks: () => document.body.classList.toggle("unmarked"),
  frame: () => find("main").classList.toggle("large-frame"),
  zoom: () => {
    isZoomed = !isZoomed;
    select(current);
  },
};
const KEYS = {
  ArrowLeft: "previous", ArrowRight: "next", ArrowUp: "up", ArrowDown: "down", Delete: "clear", Backspace: "clear",
  C: "confirm", O: "other", X: "reject", U: "undo", N: "undecided", P: "copy", M: "marks", F: "frame", Z: "zoom",
};

addEventListener("keydown", (event) => {
  // On a keyboard without Latin letters, a key goes by its place.
  const letter = /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code.replace("Key", "");
  const action = KEYS[event.key] ?? KEYS[letter];
  if (!action || !current || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down must not decide sightings that nobody has seen.
  if (!event.repeat || action in MOVES) ACTIONS[action]();
});

addEventListener("click", ({ target, detail }) => {
  const { act, save, filter: chosen } = target.closest("[data-act], [data-save], [data-filter]")?.dataset ?? {};
  // Nor must the second half of a double click, or the space bar on a button that was last clicked.
  const isRepeat = detail > 1 && target.closest("#decide");
  if (detail) target.closest("button")?.blur();
  if (act && current && !isRepeat) ACTIONS[act]();
  if (save) saveConfirmed(save);
  if (chosen) {
    filter = chosen;
    select(having(filter)[0] ?? current);
  }
});
find("#save-decisions").onclick = () => say(`Saved ${download("decisions.json", decisions.toFile())}.`);
find("#load-decisions").onclick = () => find("#decisions-file").click();
find("#decisions-file").onchange = (event) => loadDecisions(event.target);

buildList();
showDecisions();
select(having("undecided")[0] ?? sightings[0]);
