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
    } else if (from === to && setting) {
      // A setting holds one path, so the one before the cursor gives way.
      const before = doc.slice(editor.state.doc.lineAt(from).from, from);
      from -= /('\$([^']|'')*'|"\$(\\.|[^"\\])*"|\$[\w.]*)$/.exec(before)?.[0].length ?? 0;
    } else if (from === to) {
      const line = editor.state.doc.lineAt(from);
      const separator = playground.separator(doc.slice(0, from), line.text);
      if (/[\w"'\])}]/.test(doc[from - 1] ?? "")) text = separator + text;
      if (/^[\w"']/.test(doc.slice(to, line.to))) text += separator;
    }
    editor.dispatch({ changes: { from, to, insert: text }, selection: { anchor: from + text.length }, scrollIntoView: true });
    editor.focus();
  },

  // What keeps an expression apart from its neighbour: a comma within brackets, a space after a keyword, else a line.
  separator(before, line) {
    const code = before.replace(/("""|''')[^]*?\1|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'|#.*/g, '""');
    if (/\b(if|elif|else|while|in|is|not|and|or|return)$/.test(code)) return " ";
    const isInBrackets = code.split(/[([{]/).length > code.split(/[)\]}]/).length;
    return isInBrackets ? ", " : "\n" + /^\s*/.exec(line)[0];
  },

  // The focus goes to the menu of the tree's value. It comes back to that value, unless an action takes it elsewhere.
  enterMenu() {
    const menu = document.querySelector(".value-menu");
    const value = document.querySelector(".tree .q-tree__node--selected");
    const items = [...(menu?.querySelectorAll(".q-item") ?? [])];
    items[0]?.focus();
    menu?.addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1, Tab: event.shiftKey ? -1 : 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      event.stopPropagation();
      items.at((items.indexOf(document.activeElement) + step) % items.length).focus();
    }, true);
    menu?.addEventListener("focusout", () => setTimeout(() => document.activeElement === document.body && value?.focus()));
  },

  // In a narrow window the panes are stacked, and one that has just opened may be out of sight.
  reveal(id) {
    requestAnimationFrame(() => getHtmlElement(id)?.scrollIntoView({ block: "nearest" }));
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
