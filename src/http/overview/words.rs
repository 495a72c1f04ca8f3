//! The overview's text, in the languages of the web console.

use actix_web::http::header::AcceptLanguage;
use actix_web::{HttpMessage, HttpRequest};

pub struct Words {
    pub language: &'static str,
    pub functions: &'static str,
    pub function_headings: [&'static str; 7],
    pub triggers: &'static str,
    pub trigger_headings: [&'static str; 6],
    pub none: &'static str,
    /// After a trigger's name.
    pub is_enabled: &'static str,
    pub open_console: &'static str,
    pub not_saved: &'static str,
    pub signed_out: &'static str,
    pub unreachable: &'static str,
    /// For the API's own words. One that is not here is shown as it is.
    values: &'static [(&'static str, &'static str)],
}

pub const ENGLISH: Words = Words {
    language: "en",
    functions: "Functions",
    function_headings: ["Name", "Runtime", "Status", "Version", "Access", "Updated", "Description"],
    triggers: "Triggers",
    trigger_headings: ["Name", "Type", "Function", "Enabled", "Last run", "URL or schedule"],
    none: "None yet.",
    is_enabled: "is enabled",
    open_console: "Open the console",
    not_saved: "The change was not saved.",
    signed_out: "Your session has ended. Open /funcs?token=YOUR-TOKEN again.",
    unreachable: "The server cannot be reached, so this page may be out of date.",
    values: &[],
};

const RUSSIAN: Words = Words {
    language: "ru",
    functions: "Функции",
    function_headings: ["Имя", "Среда", "Статус", "Версия", "Доступ", "Изменена", "Описание"],
    triggers: "Триггеры",
    trigger_headings: ["Имя", "Тип", "Функция", "Включён", "Последний запуск", "Адрес или расписание"],
    none: "Пока нет.",
    is_enabled: "включён",
    open_console: "Открыть консоль",
    not_saved: "Изменение не сохранено.",
    signed_out: "Сеанс закончился. Откройте /funcs?token=ВАШ-ТОКЕН ещё раз.",
    unreachable: "Сервер не отвечает, поэтому страница могла устареть.",
    values: &[
        ("active", "активна"),
        ("building", "собирается"),
        ("failed", "ошибка сборки"),
        ("pending", "нет кода"),
        ("public", "публичный"),
        ("token", "по токену"),
        ("cron", "расписание"),
    ],
};

impl Words {
    /// In the first of the reader's languages that we have, or else in English.
    pub fn preferred(request: &HttpRequest) -> &'static Self {
        let wanted = request.get_header::<AcceptLanguage>().map(|header| header.ranked()).unwrap_or_default();
        let languages = wanted.iter().filter_map(|each| each.item()).map(|tag| tag.primary_language());
        let mut known =
            languages.filter_map(|language| [&ENGLISH, &RUSSIAN].into_iter().find(|words| words.language == language));
        known.next().unwrap_or(&ENGLISH)
    }

    pub fn value<'a>(&self, word: &'a str) -> &'a str {
        self.values.iter().find(|(known, _)| *known == word).map_or(word, |&(_, translated)| translated)
    }
}
