// The little that has to happen in the browser. Everything else is Python.
window.playground = {
  // The socket drops an event of over 1 MB, and the server's copy of the text would silently fall behind.
  // So a large change is sent as several, from the end of the text backwards.
  sendInPieces(changes, emit) {
    const most = 50000;
    const edits = [];
    changes.iterChanges((from, to, _from, _to, text) => edits.unshift([from, to, text.toString()]));
    if (edits.reduce((sum, edit) => sum + edit[2].length + 20, 0) <= most) return emit(changes);
    let length = changes.length;
    for (let [from, to, text] of edits) {
      do {
        const piece = text.slice(0, most + (text.codePointAt(most - 1) > 0xffff));
        emit({ sections: [from, -1, to - from, piece.length, length - to, -1], inserted: [[], piece.split("\n")] });
        length += piece.length - (to - from);
        from = to = from + piece.length;
        text = text.slice(piece.length);
      } while (text);
    }
  },

  // At the cursor. While that has never been placed: over the value of `setting`, or else on a new last line.
  insert(id, text, setting) {
    const editor = getElement(id).editor;
    const doc = editor.state.doc.toString();
    let { from, to } = editor.state.selection.main;
    if (to === 0) {
      const found = setting && new RegExp(`(${setting}: *)('.*?'|".*?"|[^\\s,}]*)`).exec(doc);
      [from, to] = found ? [found.index + found[1].length, found.index + found[0].length] : [doc.length, doc.length];
      if (!found && doc && !doc.endsWith("\n")) text = "\n" + text;
    }
    editor.dispatch({ changes: { from, to, insert: text }, selection: { anchor: from + text.length }, scrollIntoView: true });
    editor.focus();
  },
};

addEventListener("keydown", (event) => {
  if ((event.ctrlKey || event.metaKey) && event.key === "s") {
    event.preventDefault();
    if (!event.repeat && !document.querySelector(".dialog")) emitEvent("save");
  }
});

addEventListener("beforeunload", (event) => {
  if (document.querySelector(".tab.edited")) event.preventDefault();
});
