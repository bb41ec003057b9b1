// What outlasts a reload, and goes with the tab.

export function recall(name) {
  return JSON.parse(sessionStorage.getItem(name)) ?? undefined;
}

export function store(name, value) {
  sessionStorage.removeItem(name);
  try {
    if (value !== undefined) sessionStorage.setItem(name, JSON.stringify(value));
  } catch {
    // The storage is full. The page works on, and only a reload loses the value.
  }
}
