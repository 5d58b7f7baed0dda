export { explainHelmError as explain, helmFailed, isAboutSchema, templatesNamedIn as placesIn } from './errors.ts';
