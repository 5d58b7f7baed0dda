import { closest } from 'fastest-levenshtein';

const LONGEST_COMPARED = 200;

/** A sentence that names the candidate nearest to a mistyped `name`, with a space after it; or nothing. */
export function suggestNearest(name: string, candidates: readonly string[]): string {
  return candidates.length > 0 ? `Did you mean "${closest(name.slice(0, LONGEST_COMPARED), candidates)}"? ` : '';
}
