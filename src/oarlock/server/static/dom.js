// Pages describe what they show, and `render` changes only what differs, so focus, scrolling and a selection outlast
// every poll. Text only ever becomes a text node.

const SVG = new Set(["svg", "g", "path", "line", "circle", "text", "foreignObject"]);
const PROPERTY = /^(on\w+|value|checked)$/;
const described = new WeakMap();

export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const names = [...classes, attributes.class].filter(Boolean).join(" ");
  return { name, attributes: { ...attributes, class: names || undefined }, children };
}

export function render(parent, ...children) {
  const wanted = children.flat(Infinity).filter((child) => child || child === 0);
  const old = new Map([...parent.childNodes].map((node) => [described.get(node)?.key, node]));
  const counts = {};
  const nodes = wanted.map((child) => {
    const kind = child.name ? `${child.name} ${child.attributes.class} ${child.attributes.key}` : "text";
    const key = `${kind} ${(counts[kind] = (counts[kind] ?? 0) + 1)}`;
    return update(old.get(key) ?? create(child), child, key);
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  nodes.forEach(
    (node, at) => parent.childNodes[at] !== node && parent.insertBefore(node, parent.childNodes[at] ?? null),
  );
}

function create({ name }) {
  if (!name) return document.createTextNode("");
  return SVG.has(name) ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
}

function update(node, child, key) {
  const before = described.get(node)?.attributes ?? {};
  described.set(node, { key, attributes: child.attributes });
  if (!child.name) {
    if (node.data !== String(child)) node.data = child;
    return node;
  }
  render(node, child.children); // First, since a select's value needs its options.
  for (const name of Object.keys({ ...before, ...child.attributes })) {
    const value = child.attributes[name];
    if (name === "key") continue;
    if (PROPERTY.test(name)) node[name] !== value && (node[name] = value);
    else if (value === undefined) node.removeAttribute(name);
    else if (value !== before[name]) node.setAttribute(name, value);
  }
  return node;
}
