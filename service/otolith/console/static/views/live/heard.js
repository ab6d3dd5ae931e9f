// A stream's latest detections, each in its latest version.

import { get } from "../../lib/api.js";
import { feed } from "../../lib/feed.js";

// Enough to fill the widest picture on a busy reef.
const MOST_KEPT = 1000;
const RECALLED = 200;

/** `detections` is a Map, oldest first. `recall` reads them from the store again. */
export function followDetections(stream, onChange, signal) {
  const detections = new Map();
  let unstored = 0;
  let arrived = null;

  function keep(key, detection) {
    detections.set(key, { review: detections.get(key)?.review, ...detection });
    if (detections.size > MOST_KEPT) detections.delete(detections.keys().next().value);
  }

  feed.on("message", (message) => {
    if (message.stream !== stream || !["detection", "update"].includes(message.type)) return;
    const key = message.id ?? `unstored ${unstored++}`;
    keep(key, message);
    if (arrived?.size < MOST_KEPT) arrived.set(key, message);
    onChange();
  }, signal);

  async function recall() {
    const meanwhile = (arrived = new Map());
    try {
      const page = await get("v1/detections", { stream, limit: RECALLED }, signal);
      if (arrived !== meanwhile) return;
      // What came during the request may be newer than its answer.
      const stored = page.detections.reverse().map((detection) => [detection.id, detection]);
      const older = [...detections].filter(([key]) => !(key >= stored[0]?.[0]));
      detections.clear();
      for (const [key, detection] of [...older, ...stored, ...meanwhile]) keep(key, detection);
      onChange();
    } finally {
      if (arrived === meanwhile) arrived = null;
    }
  }

  return { detections, recall };
}
