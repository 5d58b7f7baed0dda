import { mapAt, type Value } from '../../lib/yaml/value.ts';

/** The keys of a source that choose the tool that renders it. */
export const BLOCKS = ['helm', 'kustomize', 'directory', 'plugin'] as const;

export type Block = (typeof BLOCKS)[number];

/** Those that count. Argo CD drops an empty one, unless it is `plugin`. */
export function blocksOf(source: Value | undefined): Block[] {
  const blocks = mapAt(source);
  return BLOCKS.filter((name) => (name === 'plugin' ? blocks[name] : !isEmpty(blocks[name])));
}

function isEmpty(value: Value | undefined): boolean {
  return typeof value === 'object' && value !== null ? Object.values(value).every(isEmpty) : !value;
}
