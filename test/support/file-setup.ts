import { afterAll, vi } from 'vitest';
import { enableRunners, endNamespaceRunners } from './runners.ts';

// With it, each new Node process parses every root certificate before it runs a line.
delete process.env.NODE_EXTRA_CA_CERTS;
enableRunners();
afterAll(endNamespaceRunners);
// Each file gets Ingot's modules and the helpers anew, with their counters and hooks.
vi.resetModules();
