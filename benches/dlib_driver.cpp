// Times dlib on a job that dictionary_drivers.py wrote. It takes the arguments of
// dictionary_driver.rs, and prints the same: the minimum time in seconds, and the final member
// count.

#include <dlib/svm.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

using Dense = dlib::matrix<double, 0, 1>;
using Sparse = std::vector<std::pair<unsigned long, double>>;

struct Job {
    std::string task;
    unsigned long max_size;
    double tolerance, budget;
    std::vector<double> targets;
};

// dlib has no Laplacian kernel of its own.
struct Laplacian : dlib::radial_basis_kernel<Dense> {
    using radial_basis_kernel::radial_basis_kernel;
    double operator()(const Dense& a, const Dense& b) const {
        return std::exp(-gamma * dlib::sum(dlib::abs(a - b)));
    }
};

template <class Kernel, class Sample>
size_t run(const Job& job, const Kernel& kernel, const std::vector<Sample>& samples) {
    if (job.task == "rls") {
        dlib::krls<Kernel> model(kernel, job.tolerance, job.max_size);
        for (size_t row = 0; row < samples.size(); ++row) model.train(samples[row], job.targets[row]);
        return model.dictionary_size();
    }
    dlib::linearly_independent_subset_finder<Kernel> finder(kernel, job.max_size, job.tolerance);
    for (const auto& sample : samples) finder.add(sample);
    return finder.size();
}

template <class Kernel, class Sample>
int report(const Job& job, const Kernel& kernel, const std::vector<Sample>& samples) {
    std::vector<double> times;
    size_t members = 0;
    for (double spent = 0; spent < job.budget; spent += times.back()) {
        const auto start = std::chrono::steady_clock::now();
        members = run(job, kernel, samples);
        times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    std::cout << *std::min_element(times.begin(), times.end()) << ' ' << members << '\n';
    return 0;
}

int main(int count, char** arguments) {
    if (count != 10) return 2;
    std::ifstream file(arguments[1], std::ios::binary);
    const auto next = [&] {
        double value = 0;
        file.read(reinterpret_cast<char*>(&value), sizeof value);
        return value;
    };
    Job job{arguments[2], std::stoul(arguments[3]), std::stod(arguments[4]), std::stod(arguments[5]), {}};
    const std::string name = arguments[6];
    const double gamma = std::stod(arguments[7]), coef0 = std::stod(arguments[8]);
    const double degree = std::stod(arguments[9]);

    const size_t rows = next(), column_count = next();
    const bool is_sparse = next();
    for (size_t row = 0; row < rows; ++row) job.targets.push_back(next());
    if (is_sparse) {
        std::vector<Sparse> samples(rows);
        for (auto& sample : samples) sample.resize(next());
        for (auto& sample : samples) for (auto& entry : sample) entry.first = next();
        for (auto& sample : samples) for (auto& entry : sample) entry.second = next();
        if (name == "RBF") return report(job, dlib::sparse_radial_basis_kernel<Sparse>(gamma), samples);
        if (name == "Linear") return report(job, dlib::sparse_linear_kernel<Sparse>(), samples);
        return 2;
    }
    std::vector<Dense> samples(rows, Dense(column_count));
    for (auto& sample : samples) for (auto& value : sample) value = next();
    if (name == "RBF") return report(job, dlib::radial_basis_kernel<Dense>(gamma), samples);
    if (name == "Laplacian") return report(job, Laplacian(gamma), samples);
    if (name == "Linear") return report(job, dlib::linear_kernel<Dense>(), samples);
    if (name == "Polynomial") return report(job, dlib::polynomial_kernel<Dense>(gamma, coef0, degree), samples);
    if (name == "Sigmoid") return report(job, dlib::sigmoid_kernel<Dense>(gamma, coef0), samples);
    if (name == "HistogramIntersection") return report(job, dlib::histogram_intersection_kernel<Dense>(), samples);
    return 2;
}
