// Data reaches the page only through `element` and `fill`, which insert strings as text. A panel is
// changed in place and never replaced, so what is selected stays selected while its figures move.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// A row with a key is followed wherever it moves among its siblings.
export function keyed(key, row) {
  row.dataset.key = key;
  return row;
}

const keyOf = (node) => node.dataset?.key;

function holdsSelection(node) {
  const { isCollapsed, anchorNode, focusNode } = getSelection();
  return !isCollapsed && (node.contains(anchorNode) || node.contains(focusNode));
}

// Makes these the children. Moving a node would unselect it, so the others move around such a one.
export function arrange(parent, children) {
  const wanted = new Set(children);
  let next = parent.firstChild;
  const removeUntil = (isReached) => {
    while (next && !isReached(next)) {
      const removed = next;
      next = next.nextSibling;
      removed.remove();
    }
  };

  for (const child of children) {
    removeUntil(child.parentNode === parent && holdsSelection(child) ? (node) => node === child : (node) => wanted.has(node));
    if (next === child) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
  removeUntil(() => false);
}

// Replaces only the part that differs.
function updateText(old, text) {
  const was = old.data, shorter = Math.min(was.length, text.length);
  let head = 0, tail = 0;
  while (head < shorter && was[head] === text[head]) head++;
  while (head + tail < shorter && was.at(-1 - tail) === text.at(-1 - tail)) tail++;
  old.replaceData(head, was.length - head - tail, text.slice(head, text.length - tail));
}

// Returns the node that now looks like `fresh`.
function update(old, fresh) {
  if (old?.nodeName !== fresh.nodeName) return fresh;
  if (old.isEqualNode(fresh)) return old;
  if (old instanceof Text) {
    updateText(old, fresh.data);
    return old;
  }
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes)
    // The content security policy forbids setting that one as an attribute.
    if (name === "style") old.style.cssText = value;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  updateChildren(old, fresh);
  return old;
}

function updateChildren(parent, fresh) {
  const old = [...parent.childNodes];
  const unkeyed = old.filter((node) => !keyOf(node));
  const byKey = new Map(old.filter(keyOf).map((node) => [keyOf(node), node]));
  const children = [...fresh.childNodes].map((node) => {
    const former = keyOf(node) ? byKey.get(keyOf(node)) : unkeyed.shift();
    byKey.delete(keyOf(node));
    return update(former, node);
  });

  // In a flood a row may last for a second, which is too short to copy its address.
  for (const row of [...byKey.values()].filter(holdsSelection)) {
    row.classList.add("gone");
    children.splice(old.indexOf(row), 0, row);
  }
  arrange(parent, children);
}

export function fill(parent, ...children) {
  updateChildren(parent, element("div", "", ...children));
}
