export function mount(root, params, signal) {}
