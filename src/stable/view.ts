// What a chart sees when it looks up one of its own objects. Never the live one: a guard prefers what it finds to
// the password it is given, and that would defeat rotation.

import { secretContent } from '../manifests/secret.ts';
import { encodeBase64 } from '../yaml/text.ts';
import { mapAt, mapValues, type ValueMap } from '../yaml/value.ts';
import { bytesOf, parseFieldId } from './fields.ts';
import type { Plan } from './ledger/format.ts';
import type { View } from './lookups.ts';
import type { Output } from './output.ts';

export function hiddenView(ids: Iterable<string>): View {
  return new Map([...ids].map((id) => [id, undefined]));
}

/** The own objects with their generated keys only; or, given the output, as they would be just after an install. */
export function shownView(own: Plan['own'], whole?: Output): View {
  const rendered = whole?.holders('Secret', 'ConfigMap');
  return new Map(
    Object.entries(own).map(([id, generated]) => {
      if (Object.keys(generated).length === 0) return [id, undefined];
      const { kind, namespace, name } = parseFieldId(id);
      const object: ValueMap = rendered?.get(id) ?? {};
      const data =
        kind === 'Secret'
          ? mapValues({ ...secretContent(object), ...mapValues(generated, bytesOf) }, (bytes) => encodeBase64(bytes))
          : { ...mapAt(object, 'data'), ...generated };
      const { stringData: _folded, ...rest } = object;
      return [
        id,
        { ...rest, apiVersion: 'v1', kind, metadata: { ...mapAt(object, 'metadata'), name, namespace }, data },
      ];
    }),
  );
}
