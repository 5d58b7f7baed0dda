import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { newSopsKey } from '../../../test/support/sops.js';
import type { Fixture } from '../../../test/support/store-contract.ts';
import { execute } from '../../../test/support/workspace.js';

export const sops: Fixture = {
  needs: ['sops', 'age-keygen'],
  isTyped: true,
  async start(workspace) {
    const sops = newSopsKey();
    return {
      address: (name) => `ref+sops://${name}.json`,
      put: (name, data) => sops.encrypt(workspace, `${name}.json`, data),
      env: { SOPS_AGE_KEY: sops.key },
      denied: { SOPS_AGE_KEY: newSopsKey().key },
      // A named pipe gives the file's text to one reader. A second one would wait for ever.
      async countReads(name, render) {
        const path = join(workspace.repo, `${name}.json`);
        const input = readFileSync(path);
        rmSync(path);
        await execute('mkfifo', [path]);
        const [writer] = await Promise.all([execute('tee', [path], { input }), render()]);
        return writer.status === 0 ? 1 : 0;
      },
    };
  },
};
