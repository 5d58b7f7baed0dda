import type { ValueMap } from '../../lib/yaml/value.ts';
import type { Absent, Found } from '../../stores/store.ts';
import type { Reference } from '../../syntax/references/reference.ts';
import type { ObjectName } from '../stable/fields.ts';

/** What one render has read. It holds values, and ends with the render. */
export interface ReadLog {
  /** No answer means an outage or a denial. */
  secrets: { store: string; reference: Reference; answer?: Found | Absent }[];
  lookups: { name: ObjectName; answer: ValueMap | undefined }[];
}
