// A chart may write an object or a key only while there is none. Helm leaves such a thing in the cluster, but Argo CD
// would prune it with its data, so it goes back into the output.

import { encodeBase64 } from '../../../lib/yaml/text.ts';
import { mapAt } from '../../../lib/yaml/value.ts';
import type { Manifest } from '../../../syntax/manifests/manifest.ts';
import { bytesOf, fieldId, holdsData, nameOf, objectId } from '../fields.ts';
import { isChecksum } from '../keep/trace.ts';
import { Output } from '../output.ts';
import type { Run } from '../runner.ts';
import type { OwnObjects } from './own-objects.ts';

/** The output of `shown`, with all that `hidden` has and it lacks. That is `hidden`'s own output if they are the same. */
export async function withLeftOut(hidden: Run, shown: Run, own: OwnObjects): Promise<Output> {
  const { namespace } = hidden.output;
  await addKeys(hidden.output, shown.output, own);
  const missing = hidden.output.missingIn(shown.output);
  const isOnlyData = [...shown.lookups.ownAsked.values(), ...shown.lookups.ownListed.values()].every(holdsData);
  const manifests = [...shown.output.manifests];
  for (const manifest of missing) manifests.splice(hidden.output.manifests.indexOf(manifest), 0, manifest);
  const merged = new Output(manifests, namespace);
  const output = missing.length > 0 && isOnlyData ? asInstalled(hidden, merged) : merged;

  // Under Helm such a Secret would stay as it is.
  for (const owner of missing.flatMap(({ objects }) => objects.map((object) => nameOf(object, namespace)))) {
    const isLookedUp = holdsData(owner) && shown.lookups.ownAsked.has(objectId(owner));
    for (const [key, text] of Object.entries(isLookedUp ? await own.dataOf(owner, hidden.output) : {})) {
      const field = output.field(fieldId({ owner, key }));
      if (field) output.write(field, text);
    }
  }
  const isAsHidden = ({ text }: Manifest, index: number): boolean =>
    text !== undefined && text.trimEnd() === hidden.output.manifests[index]?.text?.trimEnd();
  const isSame = output.manifests.length === hidden.output.manifests.length && output.manifests.every(isAsHidden);
  return isSame ? hidden.output : output;
}

/**
 * A chart that finds its Secret may swap the objects of an install for those of an upgrade, and its checksums then
 * lack the Secret. A sync is both, so it gets the install's objects and checksums, with what the guards have changed.
 */
function asInstalled(hidden: Run, guarded: Output): Output {
  const output = Output.ofHelm(hidden.text, guarded.namespace);
  const unchanged = new Set(guarded.manifests.map(({ text }) => text));
  for (const field of output.fieldsIn(({ text }) => !unchanged.has(text))) {
    const text = guarded.field(fieldId(field))?.value;
    if (text !== undefined && !isChecksum(field)) output.write(field, text);
  }
  return output;
}

async function addKeys(hidden: Output, shown: Output, own: OwnObjects): Promise<void> {
  for (const { owner, key, value } of hidden.secretKeys) {
    const secret = shown.object(objectId(owner));
    if (!secret || shown.field(fieldId({ owner, key }))) continue;
    const text = (await own.dataOf(owner, hidden))[key] ?? value;
    secret.data = { ...mapAt(secret, 'data'), [key]: encodeBase64(bytesOf(text)) };
    shown.manifests.find((manifest) => manifest.mayHold('Secret') && manifest.objects.includes(secret))?.markEdited();
  }
}
