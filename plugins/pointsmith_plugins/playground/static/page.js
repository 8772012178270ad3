// The frame's side in the browser: its URL, its theme, its pulse, and what it says when the server has gone.
window.pointsmith = {
  unanswered: 0,

  url(query, token = new URLSearchParams(location.search).get("token")) {
    return `${location.origin}${token ? `/?token=${token}&` : `${location.pathname}?`}${query}`;
  },

  showPlace(query, isStep) {
    const url = this.url(query);
    if (url !== location.href) history[isStep ? "pushState" : "replaceState"](null, "", url);
  },

  // A cookie, since the port differs from one start to the next, and with it the page's own storage.
  switchTheme() {
    const dark = !Quasar.Dark.isActive;
    setDark(dark);
    document.cookie = `pointsmith-theme=${dark ? "dark" : "light"}; max-age=31536000; path=/; samesite=strict`;
  },

  answered() {
    this.unanswered = 0;
  },

  async showConnection() {
    const isAway = !window.socket.connected || this.unanswered > 30;
    if (!isAway) return delete document.body.dataset.connection;
    document.body.dataset.connection ??= "lost";
    if (this.isProbing || document.body.dataset.connection === "restarted") return;
    this.isProbing = true;
    const answer = await fetch(location.href, { method: "HEAD" }).catch(() => null);
    if (answer?.status === 403) document.body.dataset.connection = "restarted";
    setTimeout(() => (this.isProbing = false), 2000);
  },
};

// The browser sets the pace, so that a tab which is closed or out of sight costs the jobs nothing, or little.
{
  let beats = 0;
  setInterval(() => {
    if (!window.did_handshake) return;
    pointsmith.showConnection();
    if (!window.socket.connected || (document.hidden && ++beats % 20)) return;
    pointsmith.unanswered++;
    emitEvent("pulse", document.hidden);
  }, 500);
}

addEventListener("DOMContentLoaded", () => {
  const theme = /pointsmith-theme=(\w+)/.exec(document.cookie)?.[1];
  if (theme) setDark(theme === "dark");
});

addEventListener("popstate", () => emitEvent("navigate", location.search));

// The second click of a double click would repeat an action, or hit whatever the first one has put in its place.
// The server's `once` covers only the time that an action is under way, and a quick one has ended by then.
{
  let isGuarded = false;
  addEventListener("click", (event) => {
    if (event.detail > 1 && isGuarded) event.stopPropagation();
    else isGuarded = Boolean(event.target.closest?.(".once"));
  }, true);
}
