import { describe, expect, it } from 'vitest';
import { RESPONSE } from '../../../argocd/protocol.ts';
import { Message } from '../../grpc/message.ts';
import { ManifestFilter } from './manifests.ts';

const PLAIN = { kind: 'ConfigMap', data: { a: '<b>' } };
const annotated = (name: string) => ({ ...PLAIN, metadata: { annotations: { [name]: 'restart' } } });

async function positions(filter: ManifestFilter, objects: object[], wantsAll = false): Promise<number[]> {
  const texts = objects.map((object) => JSON.stringify(object));
  return [...(await filter.select(Message.EMPTY.with(RESPONSE.manifests, texts), wantsAll)).values()];
}

describe('ManifestFilter', () => {
  it('selects references, placeholders and child Applications, also the second time', async () => {
    const filter = new ManifestFilter();
    const encoded = { kind: 'Secret', data: { a: btoa('ref+vault://kv/a#/b') } };
    const objects = [
      PLAIN,
      encoded,
      annotated('avp.kubernetes.io/path'),
      { apiVersion: 'argoproj.io/v1alpha1', kind: 'Application' },
      PLAIN,
    ];

    expect([await positions(filter, objects), await positions(filter, objects)]).toEqual([
      [1, 2, 3],
      [1, 2, 3],
    ]);
  });

  it('selects everything for a restart policy, even what it knows to be plain', async () => {
    const filter = new ManifestFilter();
    await positions(filter, [PLAIN]);

    expect(await positions(filter, [PLAIN, annotated('purser/on-change')])).toEqual([0, 1]);
    expect(await positions(filter, [PLAIN], true)).toEqual([0]);
  });
});
