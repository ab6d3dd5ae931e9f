export function showDetection(id) {}
