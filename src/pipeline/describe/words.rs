//! Names and comments in a form that can be searched.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// In lower case and without accents.
pub fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let letters = text
        .nfkd()
        .filter(|character| !is_combining_mark(*character));
    // Turkish has a dotless i that is not an i with something taken off.
    letters
        .flat_map(char::to_lowercase)
        .map(|letter| if letter == 'ı' { 'i' } else { letter })
        .collect()
}

/// The folded words of a text, each with `_` on both sides: `apiKey` and `API-KEY` give `_api_key_`.
pub fn words(text: &str) -> String {
    let mut spaced = String::from("_");
    let mut after_lowercase = false;
    for character in text
        .chars()
        .filter(|character| !is_combining_mark(*character))
    {
        let is_break =
            !character.is_alphanumeric() || (after_lowercase && character.is_uppercase());
        if is_break && !spaced.ends_with('_') {
            spaced.push('_');
        }
        if character.is_alphanumeric() {
            spaced.push(character);
        }
        after_lowercase = character.is_lowercase();
    }
    if !spaced.ends_with('_') {
        spaced.push('_');
    }
    folded(&spaced)
}
