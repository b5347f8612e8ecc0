"""TD3+BC and IQL as the JAX libraries arrange them: one jitted scan over updates, mapped over seeds."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import optax
from sizes import ACT, BATCH, HIDDEN, OBS, ROWS, Workload, rows, timed

SCANNED = 10  # critic updates in one compiled call
ADAM = optax.adam(3e-4)
State = dict[str, Any]  # each network, its target under `target_NAME`, and its Adam under `adam_NAME`


def network(key: jax.Array, n_in: int, n_out: int) -> list[tuple[jax.Array, jax.Array]]:
    layers = zip(jax.random.split(key, len(HIDDEN) + 1), pairwise([n_in, *HIDDEN, n_out]), strict=True)
    return [(jax.random.uniform(k, (a, b), minval=-1) * a**-0.5, jnp.zeros(b)) for k, (a, b) in layers]


def mlp(layers: Any, *inputs: jax.Array) -> jax.Array:
    x = jnp.concatenate(inputs, -1)
    for weight, bias in layers[:-1]:
        x = jax.nn.relu(x @ weight + bias)
    return x @ layers[-1][0] + layers[-1][1]


def values(critics: Any, obs: jax.Array, actions: jax.Array) -> jax.Array:
    return jnp.stack([mlp(critic, obs, actions)[:, 0] for critic in critics])


def descend(state: State, name: str, loss: Callable[[Any], jax.Array]) -> State:
    step, adam = ADAM.update(jax.grad(loss)(state[name]), state[f"adam_{name}"])
    return state | {name: optax.apply_updates(state[name], step), f"adam_{name}": adam}


def follow(state: State, name: str) -> State:
    return state | {f"target_{name}": optax.incremental_update(state[name], state[f"target_{name}"], 0.005)}


def sample(data: Any, key: jax.Array) -> list[jax.Array]:
    return [column[jax.random.randint(key, (BATCH,), 0, ROWS)] for column in data]


def fit_critics(state: State, obs: jax.Array, actions: jax.Array, y: jax.Array) -> State:
    return descend(state, "critics", lambda critics: ((values(critics, obs, actions) - y) ** 2).mean(1).sum())


def td3_bc(data: Any, state: State, key: jax.Array) -> State:
    """Two critic updates and one of the actor, so that the delay needs no branch."""
    for rows_key, noise_key in jax.random.split(key, (2, 2)):
        s, a, r, s2, d = sample(data, rows_key)
        noise = jnp.clip(0.2 * jax.random.normal(noise_key, a.shape), -0.5, 0.5)
        a2 = jnp.clip(jnp.tanh(mlp(state["target_actor"], s2)) + noise, -1, 1)
        state = fit_critics(state, s, a, r + 0.99 * (1 - d) * values(state["target_critics"], s2, a2).min(0))

    def actor_loss(actor: Any) -> jax.Array:
        own = jnp.tanh(mlp(actor, s))
        q = mlp(state["critics"][0], s, own)
        return -2.5 * q.mean() / jax.lax.stop_gradient(jnp.abs(q).mean()) + ((own - a) ** 2).mean()

    return follow(follow(descend(state, "actor", actor_loss), "actor"), "critics")


def iql(data: Any, state: State, key: jax.Array) -> State:
    s, a, r, s2, d = sample(data, key)
    q = values(state["target_critics"], s, a).min(0)

    def value_loss(value: Any) -> jax.Array:
        u = q - mlp(value, s)[:, 0]
        return (jnp.where(u < 0, 0.3, 0.7) * u**2).mean()

    state = descend(state, "value", value_loss)
    weights = jnp.minimum(jnp.exp(3 * (q - mlp(state["value"], s)[:, 0])), 100)

    def actor_loss(actor: Any) -> jax.Array:
        mean, std = jnp.tanh(mlp(actor[0], s)), jnp.exp(jnp.clip(actor[1], -5, 2))
        return -(weights * jax.scipy.stats.norm.logpdf(a, mean, std).sum(1)).mean()

    state = fit_critics(state, s, a, r + 0.99 * (1 - d) * mlp(state["value"], s2)[:, 0])
    return follow(descend(state, "actor", actor_loss), "critics")


def initial(algo: str, key: jax.Array) -> State:
    keys = jax.random.split(key, 4)
    state = {"actor": network(keys[0], OBS, ACT), "critics": [network(k, OBS + ACT, 1) for k in keys[2:]]}
    if algo == "iql":
        state |= {"actor": (state["actor"], jnp.zeros(ACT)), "value": network(keys[1], OBS, 1)}
    followed = ("critics",) if algo == "iql" else ("critics", "actor")
    adams = {f"adam_{name}": ADAM.init(weights) for name, weights in state.items()}
    return state | adams | {f"target_{name}": state[name] for name in followed}


def workload(name: str, algo: str, members: int) -> Workload:
    obs, actions, rewards, terminals = rows()
    data = [jnp.asarray(column, jnp.float32) for column in (obs[:-1], actions, rewards, obs[1:], terminals)]
    update, length = (td3_bc, SCANNED // 2) if algo == "td3_bc" else (iql, SCANNED)

    def scan(data: Any, state: State, key: jax.Array) -> tuple[State, jax.Array]:
        keys = jax.random.split(key, length + 1)
        return jax.lax.scan(lambda state, key: (update(data, state, key), None), state, keys[1:])[0], keys[0]

    # One seed is not mapped, since a batch of one would only slow XLA's products.
    keys = jax.random.split(jax.random.key(0), members) if members > 1 else jax.random.key(0)
    start, run = partial(initial, algo), scan
    if members > 1:
        start, run = jax.vmap(start), jax.vmap(scan, in_axes=(None, 0, 0))
    run = jax.jit(run, donate_argnums=1)
    carry = [jax.tree.map(jnp.copy, start(keys)), keys]

    def work(count: int) -> None:
        for _ in range(count // SCANNED):
            carry[:] = run(data, *carry)
        jax.block_until_ready(carry)

    def stepped() -> float:
        adams = [adam[0] for name, adam in carry[0].items() if name.startswith("adam_")]
        return sum(float(adam.count.max()) * sum(x.size for x in jax.tree.leaves(adam.mu)) for adam in adams)

    return timed(work, stepped)
