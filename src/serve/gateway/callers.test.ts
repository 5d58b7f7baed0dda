import type { Socket } from 'node:net';
import { describe, expect, it } from 'vitest';
import type { Pod } from '../../access/kubernetes/objects.ts';
import { Callers } from './callers.ts';

const ADDRESS = '192.0.2.1';
const from = (remoteAddress: string): Socket => ({ remoteAddress }) as Socket;
const pod = (name: string, changes = {}): Pod =>
  ({ metadata: { labels: { 'app.kubernetes.io/name': name } }, status: { podIP: ADDRESS }, ...changes }) as Pod;

describe('a caller', () => {
  it.each([ADDRESS, `::ffff:${ADDRESS}`])("at %s is admitted as soon as Argo CD's pod has started", async (address) => {
    const pods: Pod[] = [];
    const callers = new Callers(async () => pods);
    await expect(callers.admit(from(address))).rejects.toMatchObject({ code: 'denied' });
    pods.push(pod('argocd-application-controller'));

    await expect(callers.admit(from(address))).resolves.toBeUndefined();
  });

  it.each([
    ['another repo-server', pod('argocd-repo-server')],
    ['any other pod', pod('shop')],
    ["a pod on the host's network", pod('argocd-server', { spec: { hostNetwork: true } })],
    ['a pod that has finished', pod('argocd-server', { status: { podIP: ADDRESS, phase: 'Failed' } })],
  ])('is refused at the address of %s', async (_name, known) => {
    await expect(new Callers(async () => [known]).admit(from(ADDRESS))).rejects.toMatchObject({ code: 'denied' });
  });

  it('is refused, and the gateway is not ready, if the pods cannot be listed', async () => {
    const callers = new Callers(() => Promise.reject(new Error('forbidden')));

    await expect(callers.admit(from(ADDRESS))).rejects.toThrow('forbidden');
    await expect(callers.checkReady()).rejects.toThrow('forbidden');
  });
});
