import { afterAll } from 'vitest';
import { finishFile } from './per-file.ts';
import { enableRunners } from './runners.ts';

enableRunners();
afterAll(finishFile);
