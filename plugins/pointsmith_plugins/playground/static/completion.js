// Completion and help in Python editors. The server sends the script API's declarations and the message's keys.
window.completion = (() => {
  const TOKENS = ["JObject", "JArray", "JValue", "JProperty"];
  const TAKE_A_KEY = /^(get|GetDate|GetValue|TryGetValue|ContainsKey|Property|Remove)$/;
  const attached = new WeakSet();
  const known = { api: { "": [] }, message: undefined };
  let CM;

  // What an expression is: `types` of the API, the `json` that it has in the message, and the `member` that it names.
  function describe(state, node) {
    const textOf = (each) => state.sliceDoc(each.from, each.to);
    switch (node?.name) {
      case "VariableName":
        return valueOf(known.api[""].find((each) => each.name === textOf(node))) ?? assigned(state, node);
      case "ParenthesizedExpression":
        return describe(state, node.firstChild.nextSibling);
      case "CallExpression": {
        const { member, ...result } = describe(state, node.firstChild) ?? {};
        const owner = member?.name === "get" && describe(state, node.firstChild.firstChild);
        return owner ? child(owner, node.lastChild.firstChild.nextSibling, textOf) : member && result;
      }
      case "MemberExpression": {
        const owner = describe(state, node.firstChild);
        const property = node.getChild("PropertyName");
        if (!property) return owner && child(owner, node.firstChild.nextSibling.nextSibling, textOf);
        const member = membersOf(owner).find((each) => each.name === textOf(property));
        if (member?.name === "Json" && owner.types[0] === "Input") return { ...ofJson(known.message), member };
        return valueOf(member, owner?.types.some((type) => type.startsWith("J")));
      }
    }
  }

  function valueOf(member, ofToken) {
    if (!member) return;
    const type = member.type.replace(" | None", "");
    const isToken = ["Token", "Envelope"].includes(member.name) || (ofToken && /^(Any|list\[(Any|J\w+)\])$/.test(type));
    if (type.startsWith("list[")) return { member, types: [], items: isToken };
    return { member, types: type in known.api ? [type] : isToken ? TOKENS : [] };
  }

  // In `known.message` an object is {keys}, an array {item}, and a scalar {text}.
  function ofJson(json) {
    return { json, types: !json ? TOKENS : json.keys ? ["JObject"] : "item" in json ? ["JArray"] : [] };
  }

  function child(owner, index, textOf) {
    if (!owner.items && !owner.types.some((type) => TOKENS.includes(type))) return;
    const key = index?.name === "String" && textOf(index).slice(1, -1);
    return ofJson(owner.json?.item ?? owner.json?.keys?.find(([name]) => name === key)?.[1]);
  }

  // By the last assignment or `for` before it.
  function assigned(state, variable) {
    const name = state.sliceDoc(variable.from, variable.to);
    let value, isLoop;
    CM.syntaxTree(state).iterate({
      to: variable.from,
      enter({ node }) {
        if (node.name !== "AssignStatement" && node.name !== "ForStatement") return;
        const target = node.getChild("VariableName");
        const source = (node.getChild("AssignOp") ?? node.getChild("in"))?.nextSibling;
        const isSingle = target && source && target.nextSibling?.to === source.prevSibling.to;
        if (isSingle && source.to < variable.from && state.sliceDoc(target.from, target.to) === name)
          [value, isLoop] = [source, node.name === "ForStatement"];
      },
    });
    const { member, ...found } = describe(state, value) ?? {};
    if (found.types) return isLoop ? child(found) : found;
  }

  function membersOf(value) {
    const members = (value?.types ?? []).flatMap((type) => known.api[type] ?? []);
    return members.filter((member, index) => members.findIndex((each) => each.name === member.name) === index);
  }

  function help(member) {
    const part = (className, textContent) => Object.assign(document.createElement("div"), { className, textContent });
    const dom = part("api-help", "");
    dom.append(part("api-signature", member.name + member.signature), part("api-doc", member.doc));
    return dom;
  }

  const option = (member) => ({ label: member.name, type: member.kind, info: () => help(member) });

  // The function whose brackets are around a position.
  function calledAt(state, position) {
    for (let node = CM.syntaxTree(state).resolveInner(position, -1); node; node = node.parent) {
      const isInside = node.name === "ArgList" && (position < node.to || node.lastChild.name !== ")");
      if (isInside) return { at: node.from, member: describe(state, node.parent.firstChild)?.member };
    }
    return {};
  }

  function complete(context) {
    const { state, pos } = context;
    const tree = CM.syntaxTree(state);
    const node = tree.resolveInner(pos, -1);
    if (node.name === "String") return completeKey(state, node, pos);
    if (node.name === "Comment" || node.name === "FormatString") return null;
    const word = context.matchBefore(/\w*/);
    if (state.sliceDoc(word.from - 1, word.from) === ".") {
      let owner = tree.resolveInner(word.from - 1, -1);
      while (owner.parent?.to === word.from - 1 && /Expression|ArgList/.test(owner.parent.name)) owner = owner.parent;
      const value = describe(state, owner) ?? (/^[A-Z]/.test(word.text) ? { types: TOKENS } : undefined);
      return { from: word.from, options: membersOf(value).map(option), validFor: value && /^\w*$/ };
    }
    if (!word.text && !context.explicit) return null;
    const named = (calledAt(state, pos).member?.parameters ?? []).map((name) => ({ label: `${name}=`, type: "variable" }));
    return { from: word.from, options: [...named, ...known.api[""].map((each) => ({ ...option(each), boost: 1 }))], validFor: /^\w*$/ };
  }

  function completeKey(state, string, position) {
    const quote = state.sliceDoc(string.from, string.from + 1);
    if (position === string.to && string.to - string.from > 1 && state.sliceDoc(position - 1, position) === quote) return null;
    let owner = string.prevSibling?.name === "[" && string.parent.name === "MemberExpression" && string.parent.firstChild;
    if (string.prevSibling?.name === "(" && string.parent.name === "ArgList") {
      const called = string.parent.prevSibling;
      owner = TAKE_A_KEY.test(describe(state, called)?.member?.name ?? "") && called.firstChild;
    }
    const options = (describe(state, owner)?.json?.keys ?? []).map(([label, value]) => ({
      label,
      type: "property",
      detail: value?.text,
      apply: JSON.stringify(label).slice(1, -1).replaceAll("'", quote === "'" ? "\\'" : "'"),
    }));
    return { from: string.from + 1, options };
  }

  function hover(view, position, side) {
    const node = CM.syntaxTree(view.state).resolveInner(position, side);
    const named = node.name === "PropertyName" ? node.parent : node.name === "VariableName" ? node : null;
    const member = describe(view.state, named)?.member;
    return member ? { pos: node.from, end: node.to, above: true, create: () => ({ dom: help(member) }) } : null;
  }

  // While arguments are being typed.
  function signatures() {
    return CM.StateField.define({
      create: () => null,
      update(shown, change) {
        if (!change.docChanged && !(shown && change.selection)) return shown;
        const { at, member } = change.isUserEvent("input") || shown ? calledAt(change.state, change.state.selection.main.head) : {};
        if (!member) return null;
        if (shown?.member === member && shown.pos === at) return shown;
        const create = () => ({ dom: Object.assign(help(member), { className: "api-help of-call" }) });
        return { member, pos: at, above: true, create };
      },
      provide: (field) => CM.showTooltip.from(field),
    });
  }

  function acceptWithTab(view) {
    const enter = new KeyboardEvent("keydown", { key: "Enter" });
    return !!view.dom.querySelector(".cm-tooltip-autocomplete [aria-selected]") && CM.runScopeHandlers(view, enter, "editor");
  }

  async function attach(event) {
    const dom = event.target.closest?.(".python .cm-editor");
    if (!dom || attached.has(dom)) return;
    attached.add(dom);
    CM = await import("nicegui-codemirror");
    const source = [{ autocomplete: complete }];
    const tab = CM.Prec.highest(CM.keymap.of([{ key: "Tab", run: acceptWithTab }]));
    const extensions = [CM.EditorState.languageData.of(() => source), CM.hoverTooltip(hover), signatures(), tab];
    CM.EditorView.findFromDOM(dom)?.dispatch({ effects: CM.StateEffect.appendConfig.of(extensions) });
  }

  addEventListener("focusin", attach);
  addEventListener("mouseover", attach);
  return { learn: (facts) => void Object.assign(known, facts) };
})();
