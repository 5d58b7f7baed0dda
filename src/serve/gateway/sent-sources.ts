import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { ApplicationIdentity } from '../../argocd/identity.ts';
import type { Message } from '../grpc/message.ts';

const MAX_BYTES = 16 << 20;
const OVERHEAD_BYTES = 300;

interface Owner {
  name?: string;
  namespace?: string;
  isHydrator: boolean;
}

/**
 * What each source was last rewritten to. For `manifest-generate-paths` the repo-server moves a cache entry whose key
 * holds that source, in a call that names no project. A source that has been forgotten costs one render.
 */
export class SentSources {
  readonly #sources = new LRUCache<string, Buffer>({
    maxSize: MAX_BYTES,
    sizeCalculation: ({ length }) => length + OVERHEAD_BYTES,
  });

  remember({ name, namespace, caller }: ApplicationIdentity, written: Message, sent: Message): void {
    if (caller === 'upload') return;
    // A small buffer is a slice of a shared one, all of which it would keep alive.
    const copy = Buffer.allocUnsafeSlow(sent.toBytes().length);
    sent.toBytes().copy(copy);
    this.#sources.set(keyOf({ name, namespace, isHydrator: caller === 'hydrator' }, written), copy);
  }

  recall(owner: Owner, written: Message): Buffer | undefined {
    return this.#sources.get(keyOf(owner, written));
  }
}

function keyOf({ name = '', namespace = '', isHydrator }: Owner, source: Message): string {
  return createHash('sha256')
    .update(JSON.stringify([name, namespace, isHydrator]))
    .update(source.toBytes())
    .digest('base64');
}
