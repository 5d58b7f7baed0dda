import { counting, type Fixture, outage } from '../../../test/support/store-contract.ts';
import { startVault } from '../../../test/support/vault.js';

export const vault: Fixture = {
  needs: ['vault'],
  isTyped: true,
  async start() {
    const [vault, broken] = await Promise.all([startVault(), outage()]);
    const { auth } = await vault.api('POST', 'auth/token/create', { policies: ['default'] });
    return {
      address: (name) => `ref+vault://kv/${name}`,
      put: vault.put,
      env: vault.env,
      denied: { VAULT_TOKEN: auth.client_token },
      unavailable: { VAULT_ADDR: broken.url },
      countReads: counting(vault.requests),
      stop: () => Promise.all([vault.stop(), broken.stop()]),
    };
  },
};
