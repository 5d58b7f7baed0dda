import type { Tenant } from '../../../access/projects/tenant.ts';
import type { Call } from '../../grpc/call.ts';
import type { Message } from '../../grpc/message.ts';

/** One call of GenerateManifest. */
export interface Exchange {
  call: Call;
  /** As Argo CD sent it. */
  request: Message;
  tenant: Tenant;
  forward: (request: Message) => Promise<Message>;
  /** Runs `action` within the time that a call may wait for a store. */
  withState: <Result>(action: () => Promise<Result>) => Promise<Result>;
}
