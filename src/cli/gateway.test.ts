import { describe, expect, it } from 'vitest';
import { optionsFrom } from './gateway.ts';

describe.each(['0.0.0.0:8081', ':8081', '[::]:8081'])('a gateway for %s', (listen) => {
  const checksPods = (flags = {}): boolean => optionsFrom({ listen, upstream: '127.0.0.1:8091', ...flags }).checksPods;

  it("admits only Argo CD's pods, unless it has a client CA or the operator's word", () => {
    expect([checksPods(), checksPods({ plaintext: true })]).toEqual([true, true]);
    expect(checksPods({ 'client-ca': 'ca.crt' })).toBe(false);
    expect(checksPods({ 'network-is-restricted': true })).toBe(false);
  });
});
