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
  readonly #sources = new LRUCache<string, { source: string; appName?: string }>({
    maxSize: MAX_BYTES,
    sizeCalculation: ({ source }) => source.length + OVERHEAD_BYTES,
  });

  /** Without `sent`, the source went as it was written. */
  remember(
    { name, namespace, caller }: ApplicationIdentity,
    written: Message,
    sent?: { source: Message; appName?: string },
  ): void {
    if (caller === 'upload' || caller === 'validation') return;
    const key = keyOf({ name, namespace, isHydrator: caller === 'hydrator' }, written);
    // As a buffer it would be a slice of a larger one, all of which it would keep alive.
    this.#sources.set(key, sent && { ...sent, source: sent.source.toBytes().toString('latin1') });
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
    if (!sent) return request;
    return request
      .with(UPDATE_REVISION.source, Buffer.from(sent.source, 'latin1'))
      .with(UPDATE_REVISION.appName, sent.appName ?? requester.name);
  }
}

function keyOf({ name = '', namespace = '', isHydrator }: Requester, source: Message): string {
  return createHash('sha256')
    .update(JSON.stringify([name, namespace, isHydrator]))
    .update(source.toBytes())
    .digest('base64');
}
