export function start(container) {}
