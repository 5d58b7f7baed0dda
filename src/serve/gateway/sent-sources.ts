import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { ApplicationIdentity } from '../../argocd/identity.ts';
import { UPDATE_REVISION } from '../../argocd/protocol.ts';
import type { Message } from '../grpc/message.ts';

const MAX_BYTES = 16 << 20;
const OVERHEAD_BYTES = 300;

type Requester = { name?: string; namespace?: string; isHydrator: boolean };

/**
 * What each source was last rewritten to. For `manifest-generate-paths`, Argo CD calls UpdateRevisionForPaths to move a
 * cache entry on to a new commit. The entry's key holds the rewritten source, and the call names no project with which
 * to rewrite it again. A source that has been forgotten costs one render.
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

  /** A request of UpdateRevisionForPaths, with its source as that was last sent. */
  applyTo(request: Message): Message {
    const written = request.message(UPDATE_REVISION.source);
    const requester = {
      name: request.text(UPDATE_REVISION.appName),
      namespace: request.text(UPDATE_REVISION.namespace),
      isHydrator: request.text(UPDATE_REVISION.kubeVersion) === '',
    };
    const sent = written && this.#sources.get(keyOf(requester, written));
    return sent ? request.with(UPDATE_REVISION.source, sent) : request;
  }
}

function keyOf({ name = '', namespace = '', isHydrator }: Requester, source: Message): string {
  return createHash('sha256')
    .update(JSON.stringify([name, namespace, isHydrator]))
    .update(source.toBytes())
    .digest('base64');
}
