// This script polls the admin API, and shows one card for each link and proxy. It is served
// after chart.js, in the same module, and uses that file's formatters and Chart class.
//
// To prevent cross-site scripting, data from the server is only ever set as text, never as markup.

const pollInterval = 1000; // ms
const maxCards = 24; // The page shows up to this many proxies, and up to this many links.
const byId = id => document.getElementById(id);

function element(tag, properties, ...children) {
  const e = Object.assign(document.createElement(tag), properties);
  e.append(...children);
  return e;
}

// setText skips unchanged text, so that a selection survives and a screen reader does not repeat it.
function setText(e, text) {
  if (e.textContent !== text) e.textContent = text;
}

const plural = (n, noun) => `${whole.format(n)} ${noun}${n === 1 ? "" : "s"}`;

// callAPI returns the decoded response. If the server responded with an error, the thrown Error
// has the HTTP status and the key at fault.
async function callAPI(method, path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(`api/v1/${path}`, {
    method,
    body: JSON.stringify(body),
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(method === "GET" ? 3000 : 15000),
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status, key: answer.key });
  return answer;
}

const pathOf = target => (target.startsWith("link.") ? "links/" : "proxies/") + encodeURIComponent(target.replace(/^(link|proxy)\./, ""));

// formatSetting holds, for each control, a function that formats one direction's current setting.
const formatSetting = {
  rate: s => (s.rate ? bits(s.rate) : "unlimited"),
  delay: s => time(s.delay),
  loss: s => `${figures.format(100 * s.loss)}%`,
  state: s => s.state,
};

// formatPair joins the down and up values into text short enough for a control. Equal values
// appear once, and so does a unit that both values have.
function formatPair(down, up = down) {
  const [figure, unit] = down.split(" ");
  return down === up ? down : `↓${unit === up.split(" ")[1] ? figure : down} ↑${up}`.replace(/ ([kMG])bit\/s ↑/, " $1 ↑");
}

// formatLimit returns the limit to show after a rate. A share is this instance's part of a
// cluster's rate.
function formatLimit(s, share) {
  if (share) return `of ${bits(share)}, this instance’s share of ${bits(s.rate)}`;
  if (s.rate) return `of ${bits(s.rate)}`;
  if (s.client_rate) return `of ${bits(s.client_rate)} per client`;
  return s.connection_rate ? `of ${bits(s.connection_rate)} per connection` : "";
}

// A Card shows one proxy or link, called its subject: charts, busiest clients and controls.
class Card {
  samples = [];

  constructor(subject) {
    this.target = subject.target;
    this.root = byId("card").content.firstElementChild.cloneNode(true);
    this.root.dataset.target = this.root.ariaLabel = subject.target;
    this.find("h2").textContent = subject.name;
    this.charts = [
      new Chart(this.find(".throughput"), { name: "Throughput", field: "rate", limit: "limit", format: bits, minTop: 1250, unit: 8 }),
      new Chart(this.find(".wait"), { name: "Queue wait", field: "wait", format: time, minTop: 0.01 }),
      new Chart(this.find(".drops"), { name: "Drops", field: "drops", format: perSecond, minTop: 10 }),
    ];
    if (subject.proxies) {
      this.root.querySelectorAll(".proxy-only").forEach(e => e.remove());
      this.find("th").textContent = "Proxies";
    }
    this.form = this.find("form");
    this.form.addEventListener("submit", event => {
      event.preventDefault();
      this.submit();
    });
    this.form.direction.addEventListener("change", () => this.showControls());
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  fields() {
    return [...this.form.elements].filter(e => e.name && e.name !== "direction");
  }

  async submit() {
    const filled = this.fields().filter(e => e.value.trim());
    if (filled.length === 0) return setText(this.find(".problem"), "Fill in a setting to change, such as a rate of 1mbit.");
    const keyOf = e => (e.name === "profile" ? "" : this.form.direction.value) + e.name;
    if (await this.change(this.target, Object.fromEntries(filled.map(e => [keyOf(e), e.value])))) {
      for (const e of filled) e.value = "";
    }
  }

  // change sends a patch of overrides, shows any error, and returns whether it succeeded.
  async change(target, patch) {
    let failure;
    await callAPI("PATCH", pathOf(target), patch).catch(error => (failure = error));
    setText(this.find(".problem"), failure ? (failure.status ? failure.message : "weir did not answer.") : "");
    for (const e of this.fields()) e.ariaInvalid = failure?.key?.split(".").at(-1) === e.name ? "true" : null;
    await poll();
    return !failure;
  }

  update(subject, status) {
    this.subject = subject;
    this.record(subject, Date.parse(status.time));
    const now = this.samples.at(-1);
    for (const chart of this.charts) chart.draw(this.samples);
    for (const direction of ["down", "up"]) {
      const { rate, discarded, share } = subject[direction];
      const remarks = [formatLimit(subject.settings[direction], share), discarded && `${bits(discarded)} discarded`];
      setText(this.find(`figcaption .${direction} b`), bits(rate));
      setText(this.find(`figcaption .${direction} .limit`), remarks.filter(Boolean).join(", "));
    }
    setText(this.find(".wait b"), time(Math.max(now.down.wait, now.up.wait)));
    setText(this.find(".drops b"), perSecond(now.down.drops + now.up.drops));
    if (subject.proxies) this.showLink(subject, status);
    else this.showProxy(subject);
    this.showControls();
    this.showOverrides(Date.parse(status.time));
  }

  // record adds a sample for the charts, and forgets samples that have left them.
  record(subject, at) {
    // Skip very recent samples, because a drop rate over a short interval is noisy.
    const before = this.samples.findLast(s => at - s.at > pollInterval / 2);
    const sample = { at };
    for (const direction of ["down", "up"]) {
      const { rate, queue_wait: wait, dropped } = subject[direction];
      const drops = before ? (1000 * Math.max(0, dropped - before[direction].dropped)) / (at - before.at) : 0;
      sample[direction] = { rate, wait, dropped, drops, limit: subject[direction].share ?? subject.settings[direction].rate };
    }
    this.samples = [...this.samples.filter(s => s.at < at && at - s.at <= chartSpan), sample];
  }

  showProxy(p) {
    const upstreams = p.upstreams.length > 3 ? plural(p.upstreams.length, "upstream") : p.upstreams.map(u => u.address).join(", ");
    const states = new Set([p.settings.down.state, p.settings.up.state]);
    const problems = [...states].filter(s => s !== "open")
      .concat(p.port_error ? ["port in use"] : [], p.upstreams.some(u => u.failing) ? ["upstream failing"] : []);
    const dropped = p.down.dropped + p.up.dropped;
    setText(this.find(".kind"), p.protocol === "both" ? "TCP + UDP" : p.protocol.toUpperCase());
    setText(this.find(".route"), `${p.listen} → ${upstreams}${p.link ? ` · on ${p.link}` : ""}`);
    setText(this.find(".state"), problems.join(", "));
    this.find(".state").hidden = problems.length === 0;
    setText(this.find(".counts"), [
      `${whole.format(p.connections + p.flows)} open`,
      p.refused && `${whole.format(p.refused)} refused`,
      dropped && `${whole.format(dropped)} dropped`,
    ].filter(Boolean).join(" · "));
    this.showRows(p.clients.map(c => [c.name, c.down_rate, c.up_rate]), p.opened ? "No active clients" : "No traffic yet");
  }

  showLink(link, status) {
    const members = status.proxies.filter(p => p.link === link.name).sort((a, b) => b.down.rate + b.up.rate - a.down.rate - a.up.rate);
    setText(this.find(".kind"), "Link");
    setText(this.find(".route"), `shared by ${link.proxies.length > 5 ? `${link.proxies.length} proxies` : link.proxies.join(", ")}`);
    this.showRows(members.slice(0, 5).map(p => [p.name, p.down.rate, p.up.rate]), "Its proxies are not shown");
  }

  showRows(rows, emptyText) {
    this.find("tbody").replaceChildren(...(rows.length
      ? rows.map(([name, ...rates]) => element("tr", {}, ...[name, ...rates.map(bits)].map(text => element("td", {}, text))))
      : [element("tr", {}, element("td", { colSpan: 3, className: "quiet" }, emptyText))]));
  }

  // showControls shows the current settings as placeholders, and highlights the overridden ones.
  showControls() {
    const { settings, overrides } = this.subject, chosen = this.form.direction.value;
    const directions = chosen ? [chosen.slice(0, -1)] : ["down", "up"];
    for (const e of this.fields()) {
      const current = e.name === "profile" ? settings.profile ?? "none" : formatPair(...directions.map(d => formatSetting[e.name](settings[d])));
      if (e.options) setText(e.options[0], current);
      else e.placeholder = e.title = current;
      e.parentElement.classList.toggle("overridden", overrides.some(o => o.key === e.name || directions.some(d => o.key === `${d}.${e.name}`)));
    }
  }

  showOverrides(now) {
    const list = this.find(".overrides");
    const all = [this.subject, ...this.subject.rules].flatMap(t => t.overrides.map(o => ({ ...o, of: t })));
    const label = o => `${o.of === this.subject ? "" : `${o.of.name}: `}${o.key} = ${o.value}`;
    // Rebuild the buttons only when the overrides change, because rebuilding loses the keyboard focus.
    const identity = all.map(label).join();
    if (identity !== this.overridesShown) {
      this.overridesShown = identity;
      const focused = list.contains(document.activeElement);
      const item = (properties, onclick) => element("li", {}, element("button", { type: "button", onclick, ...properties }));
      list.replaceChildren(...all.map(o => item({ className: "warn", ariaLabel: `Remove ${label(o)}` }, () => this.change(o.of.target, { [o.key]: null }))));
      if (all.length) {
        list.append(item({ className: "restore", textContent: "Back to the file" }, async () => {
          for (const t of new Set(all.map(o => o.of.target))) await this.change(t, { up: null, down: null });
        }));
      }
      if (focused) (list.querySelector("button") ?? this.form.rate).focus();
    }
    all.forEach((o, i) => {
      const left = o.until ? ` for ${Math.max(0, Math.round((Date.parse(o.until) - now) / 1000))} s` : "";
      setText(list.children[i].firstChild, `${label(o)}${left} ×`);
    });
  }
}

const cards = new Map();

// showStatus adds, removes, orders and updates the cards, and then the page header.
function showStatus(status) {
  const subjects = [...status.links, ...status.proxies];
  for (const [target, card] of cards) {
    if (!subjects.some(s => s.target === target)) {
      card.root.remove();
      cards.delete(target);
    }
  }
  subjects.forEach((subject, i) => {
    if (!cards.has(subject.target)) cards.set(subject.target, new Card(subject));
    const card = cards.get(subject.target), occupant = byId("cards").children[i];
    if (occupant !== card.root) byId("cards").insertBefore(card.root, occupant ?? null);
    card.update(subject, status);
  });

  const minutes = Math.floor((Date.parse(status.time) - Date.parse(status.started)) / 60_000);
  const uptime = minutes < 1 ? "under a minute" : minutes < 120 ? plural(minutes, "minute") : plural(Math.floor(minutes / 60), "hour");
  setText(byId("about"), `Version ${status.version} · up ${uptime} · buffering ${scaled(status.memory, "B")}`);
  setText(byId("omitted"), status.omitted ? `${whole.format(status.omitted)} more are not shown. Filter by name to see them.` : subjects.length ? "" : "There are no proxies.");
  byId("reload").hidden = !status.reload.possible;
  byId("match").hidden = subjects.length + status.omitted <= 6;
  if (status.stopping) showConnection("Stopping", "warn", "");
  else showConnection("Live", "good", warnings(status).join("\n"));

  const { cluster } = status;
  byId("cluster").hidden = !cluster;
  if (cluster) {
    setText(byId("cluster"), `Cluster ${cluster.name}: ${cluster.connected ? plural(cluster.instances, "instance") : "no Redis"}`);
    byId("cluster").className = `badge ${cluster.connected ? "good" : "warn"}`;
  }
}

function warnings({ reload, cluster }) {
  return [
    !reload.ok && `The last reload failed, and changed nothing:\n${reload.error}`,
    cluster?.error && `Redis is unavailable, so each limit is divided by ${cluster.instances}: ${cluster.error}`,
    cluster?.lower && `Another instance has a lower limit, which applies to ${cluster.lower.join(", ")}.`,
  ].filter(Boolean);
}

// showConnection sets the badge that says whether weir responds, and the warning banner.
function showConnection(word, tone, trouble) {
  setText(byId("contact"), word);
  byId("contact").className = `badge ${tone}`;
  setText(byId("trouble"), trouble);
  byId("trouble").hidden = !trouble;
  document.body.classList.toggle("lost", tone === "bad");
}

function showLogin(needed) {
  const login = byId("login");
  byId("cards").hidden = needed;
  if (needed && sessionStorage.getItem("token")) setText(login.querySelector(".problem"), "That token is wrong.");
  if (login.hidden === needed) {
    login.hidden = !needed;
    login.token.focus();
  }
}

let pollTimer, latestRequest;

// poll fetches and shows the status, and schedules the next poll. If polls overlap, only the
// newest one counts.
async function poll() {
  clearTimeout(pollTimer);
  const request = callAPI("GET", `status?limit=${maxCards}&match=${encodeURIComponent(byId("match").value)}`);
  latestRequest = request;
  let failure;
  const status = await request.catch(error => (failure = error));
  if (request !== latestRequest) return;
  pollTimer = setTimeout(poll, pollInterval);
  if (!failure) {
    showLogin(false);
    showStatus(status);
  } else if (failure.status === 401) {
    showLogin(true);
    showConnection("Locked", "warn", "");
  } else {
    showConnection("No answer", "bad", failure.status ? failure.message : "Lost contact with weir. Retrying. The data below is out of date.");
  }
}

byId("login").addEventListener("submit", event => {
  event.preventDefault();
  // A token is printable ASCII. Replace any other character, which would make fetch throw.
  sessionStorage.setItem("token", event.target.token.value.trim().replace(/[^!-~]/g, "?"));
  event.target.reset();
  poll();
});
byId("match").addEventListener("input", poll);
byId("reload").addEventListener("click", () => callAPI("POST", "reload").then(poll, poll)); // The next status shows the outcome.
poll();
