import { element } from "./dom.js";

/**
 * @param {number} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
}

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNIT_SECONDS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

/**
 * "5 minutes ago" or "in 24 hours", with the exact time on hover.
 * @param {string} timestamp
 */
export function relativeTime(timestamp) {
  return element("time", { datetime: timestamp, title: exactTime(timestamp), class: "relative" }, distance(timestamp));
}

export function refreshRelativeTimes() {
  for (const time of document.querySelectorAll("time.relative")) {
    time.textContent = distance(time.getAttribute("datetime") ?? "");
  }
}

/** @param {string} timestamp */
function distance(timestamp) {
  const seconds = (Date.parse(timestamp) - Date.now()) / 1000;
  const found = UNIT_SECONDS.find(([, length]) => Math.abs(seconds) >= length);
  if (!found) return seconds > 5 ? "in under a minute" : "just now";
  const [unit, length] = found;
  return new Intl.RelativeTimeFormat("en").format(Math.round(seconds / length), unit);
}

/** @param {string | number} timestamp */
export function exactTime(timestamp) {
  return new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}
