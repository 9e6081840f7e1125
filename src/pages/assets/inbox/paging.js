import { element } from "../dom.js";
import { moreButton } from "../widgets.js";

/**
 * Fills `list` with the first page, and offers the rest a page at a time.
 * @template Item
 * @param {HTMLElement} list
 * @param {string} whenEmpty
 * @param {(cursor: string | undefined) => Promise<import("../types.js").Page<Item>>} fetchPage
 * @param {(item: Item) => Node} draw
 * @returns {Promise<import("../dom.js").Child[]>}
 */
export async function pagedList(list, whenEmpty, fetchPage, draw) {
  /** @type {string | undefined} */
  let cursor;
  async function loadPage() {
    const page = await fetchPage(cursor);
    list.append(...page.items.map(draw));
    cursor = page.nextCursor;
    return !!cursor;
  }
  const hasMore = await loadPage();
  if (!list.hasChildNodes()) return [element("p", { class: "card empty muted" }, whenEmpty)];
  return [list, hasMore && moreButton("Show older", loadPage)];
}
