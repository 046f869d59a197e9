//! Such as `19.99`, `1 250,5`, `$1,250.00` and `4.50 USD`.

use serde_json::Number;

use super::convention::Readings;

/// Longer runs of digits are codes, and a 64-bit float could not hold them.
const MOST_DIGITS: usize = 15;
const MOST_BYTES: usize = 48;
const SIGNS: &str = "$€£¥₹₩₽₺₪₫₱฿￥円元";
/// Any three capitals would also take "250 GSM" and "ABC 123".
const CURRENCIES: &str = "AED ARS AUD BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS \
    INR ISK JPY KRW MXN MYR NGN NOK NZD PEN PHP PKR PLN RON RUB SAR SEK SGD THB TRY TWD UAH USD VND \
    ZAR US$ CA$ AU$ NZ$ HK$ A$ C$ R$ kr kr. zł Kč Ft lei Rs Rs.";
/// Those that only ever separate thousands.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

pub struct Amount<'a> {
    pub readings: Readings<Number>,
    /// Empty if there is none.
    pub currency: &'a str,
}

/// A leading zero, a plus sign or a bare `E`, as in 12E4, marks a code, which is no amount.
pub fn amount(cell: &str) -> Option<Amount<'_>> {
    if cell.len() > MOST_BYTES {
        return None;
    }
    // WooCommerce guards a minus sign from spreadsheets.
    let cell = if cell.starts_with("'-") { &cell[1..] } else { cell };
    let (start, end) =
        (cell.find(|c: char| c.is_ascii_digit())?, cell.rfind(|c: char| c.is_ascii_digit())? + 1);
    let start =
        start - usize::from(matches!(cell.as_bytes()[..start], [b'.'] | [b'-' | b'$', b'.']));
    let (before, figure, after) = (cell[..start].trim(), &cell[start..end], cell[end..].trim());
    let unsigned =
        before.strip_prefix(['-', '−']).or(before.strip_suffix(['-', '−'])).map(str::trim);
    let currency = match (unsigned.unwrap_or(before), after) {
        (currency, "") | ("", currency) => currency,
        (sign, code) => Some(code).filter(|_| is_sign(sign))?,
    };
    if !(currency.is_empty()
        || is_sign(currency)
        || CURRENCIES.split(' ').any(|known| known == currency))
    {
        return None;
    }
    // "EUR-12" is a code.
    if unsigned.is_some() && before.ends_with('-') && before.starts_with(char::is_alphabetic) {
        return None;
    }
    let readings = [('.', ','), (',', '.')].map(|marks| number(figure, marks, unsigned.is_some()));
    Some(Amount { readings: Readings::new(readings)?, currency })
}

impl Amount<'_> {
    /// A sign and a code, such as `$` and `USD`, are taken to agree.
    pub fn differs_from(&self, currency: &str) -> bool {
        !["", currency].contains(&self.currency) && is_sign(self.currency) == is_sign(currency)
    }
}

fn is_sign(text: &str) -> bool {
    text.chars().count() == 1 && SIGNS.contains(text)
}

fn number(figure: &str, (decimal, thousands): (char, char), is_negative: bool) -> Option<Number> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (mantissa, exponent) =
        figure.split_once(['e', 'E']).map_or((figure, None), |(m, e)| (m, Some(e)));
    let (whole, fraction) =
        mantissa.split_once(decimal).map_or((mantissa, None), |(w, f)| (w, Some(f)));
    let groups = Vec::from_iter(whole.split(|c| c == thousands || GROUP_MARKS.contains(&c)));
    let is_grouped = |first: &str, rest: &[&str]| {
        first.len() <= 3 && first != "0" && rest.iter().all(|group| group.len() == 3)
    };
    let digits = groups.concat();
    let is_sound = (groups.len() == 1
        || !groups[0].is_empty() && is_grouped(groups[0], &groups[1..]))
        && (is_digits(&digits) || whole.is_empty() && fraction.is_some())
        && digits.len() <= MOST_DIGITS
        && !(digits.len() > 1 && digits.starts_with('0'))
        && fraction.is_none_or(is_digits)
        && exponent.is_none_or(|exponent| {
            digits.len() == 1 && (fraction.is_some() || exponent.starts_with(['+', '-']))
        });
    let sign = if is_negative { "-" } else { "" };
    match (is_sound, fraction, exponent) {
        (false, ..) => None,
        (_, None, None) => format!("{sign}{digits}").parse::<i64>().ok().map(Number::from),
        _ => Number::from_f64(
            format!("{sign}0{digits}.{}e{}", fraction.unwrap_or("0"), exponent.unwrap_or("0"))
                .parse()
                .ok()?,
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_amount_has_a_reading_for_each_mark_that_fits_and_a_code_has_none() {
        let read =
            |cell| amount(cell).map(|amount| amount.readings.0.map(|n| n.and_then(|n| n.as_f64())));
        for (cell, point, comma) in [
            ("12", Some(12.0), Some(12.0)),
            ("19.99 USD", Some(19.99), None),
            ("-$1,250.5", Some(-1250.5), None),
            ("1\u{a0}250,5 €", None, Some(1250.5)),
            ("CHF 1'250.50", Some(1250.5), None),
            ("1.200", Some(1.2), Some(1200.0)),
            ("0,125", None, Some(0.125)),
            (".5", Some(0.5), None),
            ("1.5E+01", Some(15.0), None),
        ] {
            assert_eq!(read(cell), Some([point, comma]), "{cell}");
        }
        for code in [
            "007",
            "+49",
            "12E4",
            "1.2.3",
            "250 GSM",
            "EUR-12",
            "1-2",
            "12,34,5",
            "1234567890123456",
            "$5 - $9",
        ] {
            assert_eq!(read(code), None, "{code}");
        }
    }
}
