//! Elementary functions on vectors, accurate to a few units in the last place.

use std::f64::consts::LOG2_E;

use crate::simd::*;

/// Below this, exp(x) is subnormal.
const UNDERFLOW: f64 = -708.39;

/// ln 2 in two parts. The first has so few bits that its multiples are exact.
const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];

/// Adding this rounds to an integer, and leaves it in the low bits with an exponent's bias.
const ROUNDING_BIAS: f64 = (3u64 << 51) as f64 + 1023.0;

/// 1/2!, 1/3!, and so on, until the next term is below rounding for |r| <= ln(2)/2.
const TAYLOR: [f64; 12] = {
    let (mut terms, mut factorial, mut index) = ([0.0; 12], 1.0, 0);
    while index < terms.len() {
        factorial *= (index + 2) as f64;
        terms[index] = 1.0 / factorial;
        index += 1;
    }
    terms
};

/// Returns s and q with exp(x) = s (1 + q), s being a power of two. Requires x <= 0.
#[inline(always)]
fn split_exp<S: Simd>(simd: S, x: f64x8<S>) -> (f64x8<S>, f64x8<S>) {
    let x = x.max(UNDERFLOW);
    let rounded = x.mul_add(LOG2_E, ROUNDING_BIAS);
    let n = rounded - ROUNDING_BIAS;
    let r = n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], x));
    // Second-order Horner scheme: two short dependency chains instead of one long chain.
    let square = r * r;
    let (mut even, mut odd) = (f64x8::splat(simd, TAYLOR[10]), f64x8::splat(simd, TAYLOR[11]));
    for pair in (0..5).rev() {
        even = even.mul_add(square, TAYLOR[2 * pair]);
        odd = odd.mul_add(square, TAYLOR[2 * pair + 1]);
    }
    (f64x8::from_bits(rounded.to_bits() << 52), odd.mul_add(r, even).mul_add(square, r))
}

/// exp(x) for x <= 0, with zero in place of a subnormal result.
#[inline(always)]
pub(super) fn exp<S: Simd>(simd: S, x: f64x8<S>) -> f64x8<S> {
    let (scale, remainder) = split_exp(simd, x);
    x.simd_lt(UNDERFLOW).select(f64x8::splat(simd, 0.0), scale.mul_add(remainder, scale))
}

#[inline(always)]
pub(super) fn tanh<S: Simd>(simd: S, x: f64x8<S>) -> f64x8<S> {
    let (scale, remainder) = split_exp(simd, x.abs() * -2.0);
    let exp_minus_one = scale.mul_add(remainder, scale - 1.0);
    (exp_minus_one / (exp_minus_one + 2.0)).copysign(x)
}

#[inline(always)]
pub(super) fn power<S: Simd>(simd: S, mut base: f64x8<S>, mut exponent: u32) -> f64x8<S> {
    let mut result = f64x8::splat(simd, 1.0);
    while exponent > 0 {
        if exponent % 2 == 1 {
            result *= base;
        }
        base *= base;
        exponent /= 2;
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_and_tanh_match_the_standard_library() {
        at_each_level(|| {
            let steps = (0..20_000).map(|step| -1e-12 * 1.00171f64.powi(step));
            for x in steps.filter(|&x| x > UNDERFLOW) {
                let (e, t) = vectorized!(simd => {
                    let x = f64x8::splat(simd, x);
                    (exp(simd, x)[0], tanh(simd, x)[0])
                });
                assert!((e / x.exp() - 1.0).abs() <= 2.0 * f64::EPSILON, "exp({x})");
                assert!((t / x.tanh() - 1.0).abs() <= 4.0 * f64::EPSILON, "tanh({x})");
            }
            for (x, expected) in [(0.0, 1.0), (-750.0, 0.0), (f64::NEG_INFINITY, 0.0)] {
                assert_eq!(vectorized!(simd => exp(simd, f64x8::splat(simd, x))[0]), expected);
            }
        });
    }
}
