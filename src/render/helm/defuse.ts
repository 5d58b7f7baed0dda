import { hash } from 'node:crypto';
import { encodeBase64 } from '../../lib/yaml/text.ts';
import type { Part } from '../../syntax/references/reference.ts';
import { scan } from '../../syntax/references/scan.ts';

/** `text` without its references, and otherwise the same, so that a chart that parses it still can. */
export function defuse(text: string): string {
  const write = (parts: Part[]): string =>
    parts
      .map((part) => {
        if (typeof part === 'string') return part.replaceAll('<', '(').replace(/(?<=ref ?)\+/g, '-');
        // Keys that differ must still differ.
        if ('reference' in part) return `data${hash('sha256', part.text).slice(0, 8)}`;
        return part.encoding === 'base64' ? encodeBase64(write(part.parts)) : JSON.stringify(write(part.parts));
      })
      .join('');
  return write(scan(text, { avp: { path: '' }, isSecret: true }) ?? [text]);
}
