// Keeps each page's unsaved edits in the browser's storage, since the server's copy ends with the server.
window.drafts = (() => {
  const prefix = "pointsmith-draft-";
  const own = prefix + Math.random().toString(36).slice(2);
  const typedIn = new Set(); // The editors whose latest edits the server may not have.
  let tracked, written = [], holdsLock = false;

  // The lock tells other tabs that this one is still at work on its edits.
  function holdLock() {
    if (holdsLock || !window.socket?.connected) return;
    holdsLock = true;
    const whileConnected = () => new Promise((release) => (socket.connected ? socket.once("disconnect", release) : release()));
    navigator.locks.request(own, whileConnected).then(() => (holdsLock = false));
  }

  function write() {
    if (!tracked) return;
    holdLock();
    const { files, message, ...about } = tracked;
    const docOf = (each) => getElement(each.id)?.editor?.state.doc;
    const isEdited = (each) => each.edited || typedIn.has(each.id);
    const now = [tracked, ...[message, ...files].map(docOf)];
    if (now.includes(undefined) || now.every((each, index) => each === written[index])) return;
    written = now;
    if (![message, ...files].some(isEdited)) return localStorage.removeItem(own);
    const kept = files.filter((file) => about.is_new || isEdited(file));
    const draft = { ...about, time: Date.now(), files: kept.map((file) => ({ ...file, text: docOf(file).toString() })) };
    try {
      const text = isEdited(message) || about.is_new ? docOf(message).toString() : null;
      localStorage.setItem(own, JSON.stringify({ ...draft, message: text }));
    } catch {
      localStorage.setItem(own, JSON.stringify(draft)); // A large message must not crowd out the files.
    }
  }

  setInterval(write, 500);
  addEventListener("pagehide", write);

  return {
    typedIn: (id) => typedIn.add(id),
    track(state) {
      tracked = state;
      typedIn.clear();
    },
    async left(folder) {
      const busy = (await navigator.locks.query()).held.map((lock) => lock.name);
      return Object.keys(localStorage)
        .filter((key) => key.startsWith(prefix) && key !== own && !busy.includes(key))
        .map((key) => ({ key, ...JSON.parse(localStorage[key]) }))
        .filter((draft) => draft.folder === folder)
        .sort((one, other) => other.time - one.time)
        .slice(0, 3)
        .map(({ key, name, time }) => ({ key, name, time: new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) }));
    },
    // In pieces, as the socket drops an event of over 1 MB. In ASCII, so that both sides count alike.
    read(key, start) {
      const escaped = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
      return (localStorage[key] ?? "").replace(/[^\0-~]/g, escaped).slice(start, start + 300000);
    },
    discard: (key) => localStorage.removeItem(key),
  };
})();
