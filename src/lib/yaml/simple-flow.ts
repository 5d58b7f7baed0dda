// The flow collections that `readSimpleYaml` reads: on one line, of quoted text and of words that need no thought.
import { typePlainScalar } from './scalars.ts';
import type { Value, ValueMap } from './value.ts';

const WORD = String.raw`[\w./~$+=@-]`;
/** A bracket, a scalar with a colon after it if it is a key, or a comma. */
const TOKEN = new RegExp(
  String.raw` *(?:([[{])|([\]}])|(?:([\w/$]${WORD}*(?:(?: +|[:#])${WORD}+)*)|"([^"\\]*)"|'([^']*)')(: +)?|(,))`,
  'y',
);
const DEEPEST = 8;

/** Undefined unless all of `text` is one such collection. */
export function readFlow(text: string): Value | undefined {
  const open: (ValueMap | Value[])[] = [];
  let key: string | undefined;
  let hasValue = false;

  for (TOKEN.lastIndex = 0; ; ) {
    const token = TOKEN.exec(text);
    if (!token) return undefined;
    const holder = open[open.length - 1];
    if (token[2] || token[7]) {
      if (key !== undefined || (token[7] ? !hasValue : Array.isArray(holder) !== (token[2] === ']'))) return undefined;
      hasValue = !token[7];
      if (token[2]) open.pop();
      if (open.length === 0) return TOKEN.lastIndex === text.length ? holder : undefined;
      continue;
    }
    if (hasValue) return undefined;

    const bracket = token[1] && (token[1] === '[' ? [] : {});
    const value: Value = bracket || (token[3] ? typePlainScalar(token[3]) : ((token[4] ?? token[5]) as string));
    const wantsKey = holder !== undefined && !Array.isArray(holder) && key === undefined;
    if (wantsKey !== Boolean(token[6])) return undefined;
    if (wantsKey) {
      if (typeof value !== 'string' || value in holder || value === '<<') return undefined;
      key = value;
      continue;
    }
    if (Array.isArray(holder)) holder.push(value);
    else if (holder) holder[key as string] = value;
    key = undefined;
    hasValue = !bracket;
    if (bracket && open.push(bracket) > DEEPEST) return undefined;
  }
}
