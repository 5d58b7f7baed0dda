// Opens what the plugin has sealed.
import { setImmediate } from 'node:timers/promises';
import { mayHaveSecrets } from '../../../access/projects/policy.ts';
import { REQUEST, RESPONSE } from '../../../argocd/protocol.ts';
import { PurserError } from '../../../lib/errors/error.ts';
import { formatJson, parseJson } from '../../../lib/yaml/json.ts';
import { isMap } from '../../../lib/yaml/value.ts';
import type { RenderContext } from '../../../render/context.ts';
import { isSecret, SEALED } from '../../../syntax/manifests/secret.ts';
import type { Message } from '../../grpc/message.ts';
import type { SealingKey } from '../../sealing/cipher.ts';
import { currentKey } from '../../sealing/key.ts';
import { isSealed, openSecret } from '../../sealing/secrets.ts';
import { DEFAULT_CACHE_SECONDS } from '../cache.ts';
import type { Exchange } from './exchange.ts';

export class Opener {
  #kept: { key: SealingKey; until: number } | undefined;

  /**
   * `response`, which answers `request`, with its Secrets opened. The repo-server's cache may hold what was sealed for
   * another project, or with an earlier key. That is rendered again, which also replaces it.
   */
  async open(response: Message, request: Message, { forward, context, withState }: Exchange): Promise<Message> {
    const attempt = async (answer: Message): Promise<Message | undefined> =>
      holdsSealed(answer, context) ? withState(() => this.#open(answer, context)) : answer;
    const opened = (await attempt(response)) ?? (await attempt(await forward(request.with(REQUEST.noCache, true))));
    if (opened) return opened;
    throw new PurserError(
      'state',
      "the gateway cannot open the plugin's sealed Secrets, even after a new render",
      'Give the plugin and the gateway the same `state`, and restart the gateway after changing it.',
    );
  }

  async #open(response: Message, context: RenderContext): Promise<Message | undefined> {
    const kept = this.#kept && this.#kept.until > performance.now() ? this.#kept.key : undefined;
    const opened = kept && (await openResponse(response, context, kept));
    if (opened) return opened;

    const key = await currentKey(context);
    const seconds = context.settings.gateway?.cacheSeconds ?? DEFAULT_CACHE_SECONDS;
    this.#kept = { key, until: performance.now() + seconds * 1000 };
    return openResponse(response, context, key);
  }
}

function holdsSealed(response: Message, { application }: RenderContext): boolean {
  return (
    response.text(RESPONSE.sourceType) === 'Plugin' &&
    mayHaveSecrets(application) &&
    response.all(RESPONSE.manifests).some((bytes) => bytes.includes(SEALED))
  );
}

/** Undefined unless all of it opens. */
async function openResponse(
  response: Message,
  { application }: RenderContext,
  key: SealingKey,
): Promise<Message | undefined> {
  const owner = { project: application.project ?? '', application: application.name ?? '' };
  const manifests: (Buffer | string)[] = response.all(RESPONSE.manifests);
  for (const [position, bytes] of manifests.entries()) {
    const object = bytes.includes(SEALED) ? parseJson(bytes.toString()) : undefined;
    if (!isMap(object) || !isSecret(object) || !isSealed(object)) continue;
    const opened = openSecret(object, owner, key);
    if (!opened) return undefined;
    manifests[position] = formatJson(opened);
    // A large application must not hold up the others.
    await setImmediate();
  }
  return response.with(RESPONSE.manifests, manifests);
}
