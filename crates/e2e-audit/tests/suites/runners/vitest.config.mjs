const project = (name) => ({ test: { name, include: ["vitest.test.mjs"], server: { deps: { external: [/scenario/] } } } });

export default { test: { projects: [project("one"), project("two")] } };
