import { awsEnv, startAws } from '../../../test/support/aws.js';
import { startRelay } from '../../../test/support/relay.js';
import { counting, type Fixture, outage, type Subject } from '../../../test/support/store-contract.ts';

const onAws = (scheme: string, write: 'putSecret' | 'putParameter'): Fixture => ({
  needs: ['moto'],
  isTyped: true,
  async start(): Promise<Subject> {
    const denial = () => [400, { __type: 'AccessDeniedException' }];
    const [aws, denying, broken] = await Promise.all([startAws(), startRelay('http://127.0.0.1', denial), outage()]);
    return {
      address: (name) => `ref+${scheme}://contract/${name}`,
      put: (name, data) => aws[write](`contract/${name}`, JSON.stringify(data)),
      env: aws.env,
      // moto checks no permissions.
      denied: awsEnv(denying.url),
      unavailable: awsEnv(broken.url),
      countReads: counting(() => aws.requests.flatMap(({ input }) => input.SecretId ?? input.Names ?? [])),
      stop: () => Promise.all([aws.stop(), denying.stop(), broken.stop()]),
    };
  },
});

export const awssecrets = onAws('awssecrets', 'putSecret');
export const awsssm = onAws('awsssm', 'putParameter');
